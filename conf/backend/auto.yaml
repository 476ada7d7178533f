# @package _global_
# nccl if this machine has a GPU, else cpu.
backend: auto
