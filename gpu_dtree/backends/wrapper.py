"""The base of a backend that replaces a few stages of another."""

from typing import Any

from gpu_dtree.backends.protocol import Backend


class BackendWrapper:
    """Whatever a subclass does not define is `inner`'s."""

    def __init__(self, inner: Backend) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        if name == "inner":  # while it is being unpickled
            raise AttributeError(name)
        return getattr(self.inner, name)
