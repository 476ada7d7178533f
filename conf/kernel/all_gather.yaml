# The grid's product is the gathered array's elements.
_target_: kernels._collectives.all_gather
