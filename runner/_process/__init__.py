"""Keeps a job's processes alive and together, wherever a launcher has put them.

`supervisor` starts the ranks, as forks or through a command, and writes the row. Each rank is a
`guard` and the worker that it forks. The worker takes its cores or its GPU and finds the others
in `startup`, and meets them through `ranks`.
"""
