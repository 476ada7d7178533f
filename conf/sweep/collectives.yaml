# @package _global_
# Each collective, on messages of 256 B to 32 MiB in float32.
repeats: 3
hydra:
  sweeper:
    default_devices: auto
    least_devices: 2
    params:
      kernel: all_reduce,all_gather,reduce_scatter,all_to_all,ppermute
      grid: 4,16,32,64,128,256x256x128
      pdims: slab
