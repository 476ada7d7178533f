# A shift around a ring. The grid's product is one device's elements.
_target_: kernels._builtin.collectives.ppermute
