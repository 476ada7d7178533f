"""The timing core for a user's own script, as jax-hpc-profiler's `Timer`."""
