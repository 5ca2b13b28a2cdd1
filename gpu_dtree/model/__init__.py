"""Fitted trees as flat arrays, and their file format."""
