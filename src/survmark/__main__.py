"""`python -m survmark`."""

import sys

from survmark.cli import main

if __name__ == "__main__":
    sys.exit(main())
