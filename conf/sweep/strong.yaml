# @package _global_
# A fixed problem on more and more devices.
scaling: strong
repeats: 3
profile: true
hydra:
  sweeper:
    default_devices: auto
    params:
      pdims: slab,pencil
    blocks:
      - {kernel: fft3d, grid: 192}
      - {kernel: matmul, grid: 1024}
