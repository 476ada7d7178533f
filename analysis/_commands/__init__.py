"""The two fronts: the commands of the shell, and the functions of a notebook."""
