"""The workers' shared state: what counts as committed, and how a worker follows and restores it."""
