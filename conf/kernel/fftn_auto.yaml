# jnp.fft.fftn left to the partitioner, to show what its hidden gather costs.
_target_: kernels._builtin.fft.fftn_auto
