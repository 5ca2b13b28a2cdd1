def without(*packages):
    """The start of a script in which `packages` are not installed."""
    return f"""
import sys

class Absent:
    def find_spec(name, path, target=None):
        if name in {packages!r}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

sys.meta_path.insert(0, Absent)
"""
