# The grid's product is all the elements that one device sends.
_target_: kernels._builtin.collectives.all_to_all
