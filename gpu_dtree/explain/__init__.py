"""Fitted trees as text, as pictures and as scikit-learn estimators."""
