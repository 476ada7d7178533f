# @package _global_
# A problem that grows with the devices. The grid is one device's.
scaling: weak
repeats: 3
profile: true
hydra:
  sweeper:
    default_devices: auto
    params:
      pdims: slab,pencil
    blocks:
      - {kernel: "fft3d,stencil", grid: 128}
