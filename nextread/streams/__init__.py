"""The pipeline: a worker that carries views from the log to the engine, and lists and commits back."""
