# @package _global_
# Every process grid of each device count.
repeats: 3
hydra:
  sweeper:
    default_devices: auto
    params:
      kernel: fft3d,transpose
      grid: 128
      pdims: all
