# @package _global_
# Larger and larger problems on the same devices.
repeats: 3
hydra:
  sweeper:
    params:
      kernel: fft3d,stencil
      grid: 32,64,128,256
