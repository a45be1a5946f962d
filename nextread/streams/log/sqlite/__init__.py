"""The embedded log: every topic in one SQLite file, with one partition each."""
