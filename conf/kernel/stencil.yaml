# 7-point stencil with a halo exchange.
_target_: kernels._builtin.stencil.stencil
steps: 1
