_target_: kernels._builtin.transformer.transformer
batch: 8
seq: 128
width: 256
layers: 2
heads: 8
vocab: 1024
# These three are no options. They shape the problem.
grid: null
axes: [data, model]
grow: kernel.batch
