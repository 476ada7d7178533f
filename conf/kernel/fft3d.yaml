# Complex 3-D FFT on slabs or pencils.
_target_: kernels._builtin.fft.fft3d
