"""`python -m fxplab` is the `fxplab` command."""

import sys

from fxplab.cli import main

if __name__ == "__main__":
    sys.exit(main())
