# Global transpose, by all-to-all.
_target_: kernels._builtin.transpose.transpose
