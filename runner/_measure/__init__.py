"""One job, inside its own processes. `worker` runs the `stages` in each rank."""
