"""The whole state in one file: out of any deployment, and into an empty one."""
