"""`python -m phigate`."""

from phigate.streams.cli import main

if __name__ == "__main__":
    main()
