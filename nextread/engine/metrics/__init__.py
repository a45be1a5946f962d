"""Sums over processed views: accuracy, traffic and experiments."""
