"""The Slurm launcher: `arrays` and `script` plan, `launcher` submits, `watch` waits, `allocation` runs the jobs."""
