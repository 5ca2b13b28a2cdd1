"""The scikit-learn estimators: parameters and validation, with the algorithm left to `growth`."""
