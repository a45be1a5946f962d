"""Editors' rules and the filters of a request: what they say, how they reach the kernels, and what they did."""
