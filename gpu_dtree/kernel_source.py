"""The CUDA C++ sources, and the constants and structs that they declare. Reading them needs no CuPy."""

import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries kernels/ inside the package; a checkout keeps it beside the package.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

OPTIONS = ("-std=c++17", "--fmad=false")
"""Without fused multiply-add, a gain rounds on the GPU as it does in NumPy."""


def source(name: str, criterion: str | None = None) -> str:
    """A file of `kernels/` with its headers pasted in, because CuPy's cache does not look at headers."""
    seen: set[str] = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (KERNELS / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        text = text.replace("#include CRITERION", f'#include "criteria/{criterion}.cuh"')
        return re.sub(r'^#include "(.+)"$', lambda match: paste(match[1]), text, flags=re.MULTILINE)

    return paste(name)


@cache
def constant(name: str) -> int:
    """The value of a `constexpr` integer."""
    [value] = re.findall(rf"^constexpr \w+ {name} = (\w+);", _declarations(), re.MULTILINE)
    return int(value, 0)


@cache
def struct_fields(name: str) -> dict[str, str]:
    """The C++ type of each field of a struct, in order, those of its base included."""
    [(base, body)] = re.findall(
        rf"^struct {name}(?: : (\w+))? {{(.*?)(?:__device__|^}};)", _declarations(), re.M | re.S
    )
    fields = dict(struct_fields(base)) if base else {}
    for c_type, names in re.findall(r"(\w+\*?) (\w+(?:, \w+)*);", body):
        fields |= dict.fromkeys(names.split(", "), c_type)
    return fields


@cache
def _declarations() -> str:
    return re.sub("//.*", "", "".join(path.read_text(encoding="utf-8") for path in KERNELS.glob("*.cu*")))
