"""A study as files: figures, and one page that holds them all."""
