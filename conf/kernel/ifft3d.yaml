# The inverse of fft3d.
_target_: kernels._builtin.fft.ifft3d
