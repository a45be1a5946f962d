"""Bytes in, columns out."""
