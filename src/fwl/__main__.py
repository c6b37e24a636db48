"""`python -m fwl`."""

from fwl.cli import main

if __name__ == "__main__":
    main()
