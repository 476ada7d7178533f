# A sum over all devices. The grid's product is one device's elements.
_target_: kernels._builtin.collectives.all_reduce
