# y = 3 x + y, in place.
_target_: kernels._saxpy.saxpy
