"""Third: what runs in each rank of a job."""
