"""Whether this machine has a usable GPU. Importing this package does not import CuPy."""
