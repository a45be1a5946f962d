"""`python -m nextread`."""

from nextread.cli.app import main

if __name__ == "__main__":
    main()
