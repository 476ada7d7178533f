# The grid's product is the elements before scattering.
_target_: kernels._builtin.collectives.reduce_scatter
