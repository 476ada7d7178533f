kernel: {_target_: kernels._stencil.stencil, steps: 1}
grid: [64, 64, 64]
pdims: [2, 1]
scaling: strong
devices: 2
precision: float32
backend: cpu
timeout: 600.0
profile: true
pgle: false
repeat: 1
timing: {samples: null, warmup: null}
