# A sum over all devices. The grid's product is one device's elements.
_target_: kernels._collectives.all_reduce
