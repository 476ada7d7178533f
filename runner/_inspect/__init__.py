"""What a program and its arrays look like: shardings, memory, collectives and traces."""
