# @package _global_
# One process, with a core for each device.
backend: cpu
