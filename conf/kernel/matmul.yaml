# Matrix product. The grid is M x N x K.
_target_: kernels._builtin.matmul.matmul
tf32: false  # true lets a GPU multiply float32 in TF32
