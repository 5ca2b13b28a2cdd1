"""Fitted trees as text, pictures and frames, and their Shapley values."""
