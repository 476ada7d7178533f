# @package _global_
# A process for each GPU.
backend: nccl
