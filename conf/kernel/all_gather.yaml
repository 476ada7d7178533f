# The grid's product is the gathered array's elements.
_target_: kernels._builtin.collectives.all_gather
