"""Python values as JSON and a list of arrays, and back. Only the types named here can be rebuilt.

None, booleans, integers, finite floats, text and lists are themselves. Any other value is an object
with one key, which names its type.
"""

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from gpu_dtree.arrays import to_host
from gpu_dtree.storage.container import can_store, require
from gpu_dtree.storage.labels import join_label, split_label

_TWISTER_WORDS = 624


@dataclass(frozen=True)
class UnsavedFunction:
    """Stands for a function among a loaded model's parameters, since a model file holds no code."""

    name: str

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ValueError(
            f"The function {self.name!r} is not in the model file, which holds no code. "
            "Pass it to set_params before you fit this model again."
        )


class Encoder:
    """Turns values into JSON values, and collects the arrays that those refer to."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode(self, value: Any) -> Any:
        """Raises a TypeError for a value that no model file can hold."""
        match value:
            case np.generic():
                return {"scalar": self.encode(np.asarray(value))}
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case None | int() | float() | str():
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple() | range():
                return {"tuple": self.encode(list(value))}
            case dict():
                return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
            case np.random.RandomState():
                return {"random_state": self.encode(_twister_state(value))}
            case UnsavedFunction(name):
                return {"function": name}
            case _ if parts := split_label(value):
                return {"label": self.encode(parts)}
            case _ if hasattr(value, "__array__"):
                return self._encode_array(to_host(value))
            case _ if callable(value):
                return {"function": getattr(value, "__name__", type(value).__name__)}
        raise TypeError(f"a model file cannot hold a {type(value).__name__}")

    def _encode_array(self, array: np.ndarray) -> Any:
        if array.dtype.kind in "OT" and array.ndim == 1:
            return {"objects" if array.dtype == object else "strings": self.encode(array.tolist())}
        if not can_store(array.dtype):
            raise TypeError(f"a model file cannot hold an array of {array.dtype}")
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1}


class Decoder:
    """Undoes `Encoder`. Each array may be taken once, so a small file cannot describe a huge model."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = dict(enumerate(arrays))

    def decode(self, stored: Any) -> Any:
        """Raises a ValueError or TypeError for anything that `Encoder` would not have written."""
        if isinstance(stored, list):
            return [self.decode(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        match [(kind, self.decode(body)) for kind, body in stored.items()]:
            case [("array", int(index))]:
                require(index in self.arrays, "an array is absent, or is used twice")
                return self.arrays.pop(index)
            case [("scalar", np.ndarray(ndim=0) as array)]:
                return array[()]
            case [("float", "nan" | "inf" | "-inf" as text)]:
                return float(text)
            case [("tuple", list(items))]:
                return tuple(items)
            case [("dict", list(pairs))]:
                return dict(pairs)
            case [("objects", list(items))]:
                return np.fromiter(items, object, len(items))
            case [("strings", list(items))] if all(isinstance(item, str) for item in items):
                return np.array(items, np.dtypes.StringDType())
            case [("label", list(parts))]:
                return join_label(parts)
            case [("function", str(name))]:
                return UnsavedFunction(name)
            case [("random_state", [np.ndarray() as words, int(position), 0 | 1 as has_gauss, float(gauss)])]:
                return _twister(words, position, has_gauss, gauss)
        raise ValueError("a value is of an unknown type.")


def _twister_state(generator: np.random.RandomState) -> list[Any]:
    state: Any = generator.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        raise TypeError(f"a model file cannot hold a RandomState built on {state['bit_generator']}")
    return [state["state"]["key"], state["state"]["pos"], state["has_gauss"], state["gauss"]]


def _twister(words: np.ndarray, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    is_state = (
        words.dtype == np.uint32 and words.shape == (_TWISTER_WORDS,) and 0 <= position <= _TWISTER_WORDS
    )
    require(is_state, "a random state is malformed")  # NumPy would follow the position unchecked
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", words, position, has_gauss, gauss))
    return generator
