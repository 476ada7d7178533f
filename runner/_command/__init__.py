"""The fronts of the shell and of Python, and one sweep from start to end."""
