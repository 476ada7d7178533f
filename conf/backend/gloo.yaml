# @package _global_
# A CPU process for each device, talking over TCP.
backend: gloo
