# a = b + 3 c, in place, with no communication.
_target_: kernels._builtin.probes.triad
