"""`python -m phigate`."""

from phigate.cli import main

if __name__ == "__main__":
    main()
