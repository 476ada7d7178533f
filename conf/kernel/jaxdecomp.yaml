# The jaxDecomp library's FFT, for comparison with fft3d. Needs the jaxdecomp extra.
_target_: kernels._builtin.fft.jaxdecomp
