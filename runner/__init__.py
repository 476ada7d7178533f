"""How it is measured: `python -m runner --help`."""
