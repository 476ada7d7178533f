# The grid's product is the elements before scattering.
_target_: kernels._collectives.reduce_scatter
