"""`python -m analysis`: arguments in, tables and files out."""
