# a = b + 3 c, with no communication.
_target_: kernels._triad.triad
