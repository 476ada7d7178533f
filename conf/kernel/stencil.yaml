# 7-point stencil with a halo exchange.
_target_: kernels._stencil.stencil
steps: 1
