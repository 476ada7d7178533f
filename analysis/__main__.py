"""`python -m analysis`."""

import sys

from analysis._commands.cli import main

if __name__ == "__main__":
    sys.exit(main())
