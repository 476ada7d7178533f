"""Second: placing jobs, here or on Slurm, and keeping their rows. No JAX backend starts here."""
