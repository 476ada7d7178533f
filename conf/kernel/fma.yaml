# Multiply-adds that the compiler cannot fold.
_target_: kernels._builtin.probes.fma
flops_per_element: 64
