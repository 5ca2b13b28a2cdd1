"""Fitted trees as flat arrays, and what is computed from those alone."""
