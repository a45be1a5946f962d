"""`python -m nextread`."""

from nextread.streams.cli.app import main

if __name__ == "__main__":
    main()
