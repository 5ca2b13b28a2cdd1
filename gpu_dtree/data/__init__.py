"""User input, turned into columns, targets and weights."""
