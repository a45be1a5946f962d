"""Windowed counts and their top-k, and the list that a model fills from them."""
