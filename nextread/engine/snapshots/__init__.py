"""The engine's state as chunks of bytes, and back."""
