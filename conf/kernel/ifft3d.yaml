# The inverse of fft3d.
_target_: kernels._fft.ifft3d
