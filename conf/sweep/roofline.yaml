# @package _global_
# The machine's roofs, and every kernel under them.
repeats: 3
hydra:
  sweeper:
    default_devices: auto
    params:
      pdims: slab
      timing.samples: 5
      timing.warmup: 1
    blocks:
      # Bandwidth. The grid is one device's, so that it stays well past the last cache on any number of them.
      - {kernel: triad, scaling: weak, grid: "${past_cache:3}"}
      - {kernel: saxpy, scaling: weak, grid: "${past_cache:2}"}
      # Peak flops, and the curve that leads there.
      - {kernel: fma, grid: 256, kernel.flops_per_element: "8,64"}
      - {kernel: fma, grid: 128, kernel.flops_per_element: 1024}
      - {kernel: matmul, grid: "1024,1536"}
      - {kernel: "fft3d,ifft3d", grid: 128}
      - {kernel: "stencil,transpose", grid: 256}
