# y = 2 x + y, in place.
_target_: kernels._builtin.probes.saxpy
