"""Logs and simulations through the engine."""
