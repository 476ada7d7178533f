defaults:
  - schema
  - plumbing  # before `cluster`, so that a cluster can choose the launcher
  - _self_
  - kernel: fft3d
  - backend: auto
  - cluster: null

grid: 128
scaling: strong
devices: null  # 1, or `auto` in the shipped sweeps
pdims: pencil
precision: float32
repeats: 1
timing:
  samples: null
  warmup: null
timeout: 600
profile: false
pgle: false
out: null
dry_run: false
rerun: false
cancel: false
