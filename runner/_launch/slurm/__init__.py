"""All that knows Slurm: its queue, and an allocation of it that the user already holds."""
