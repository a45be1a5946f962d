"""Views in, lists out, with no I/O."""
