"""A NamedTuple goes to a kernel as raw bytes, so it has to list its C++ struct's fields in order."""

import importlib
import pkgutil
import re

from gpu_dtree.backends.cuda.sources import KERNELS


def struct_fields(source):
    """The name of each struct in C++ source, with the names of its data members."""
    source = re.sub(r"//.*|^\s*#.*", "", source, flags=re.MULTILINE)
    for start in re.finditer(r"\bstruct\s+(?:alignas\(\w+\)\s+)?(\w+)\s*\{", source):
        depth, outermost = 1, ""
        for character in source[start.end() :]:
            depth += (character == "{") - (character == "}")
            if not depth:
                break
            outermost += character if depth == 1 else ""
        statements = re.split(r"[;}]", outermost)
        members = (text for text in statements if not re.search(r"\(|\b(static|using|typedef)\b", text))
        yield start[1], tuple(name for text in members for name in re.findall(r"(\w+)\s*(?:,|$)", text))


def named_tuples():
    """Those that the CUDA backend defines or imports."""
    package = importlib.import_module("gpu_dtree.backends.cuda")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        members = vars(importlib.import_module(module.name)).values()
        yield from (member for member in members if isinstance(member, type) and hasattr(member, "_fields"))


def test_the_struct_reader():
    source = """
        struct Pair {  // int comment;
          const u32* __restrict__ first;
          __device__ i64 size() const { if (a) { return b; } return 0; }
          static constexpr int MOST = 2;
          i64 a, b;
        };
    """
    assert dict(struct_fields(source)) == {"Pair": ("first", "a", "b")}


def test_named_tuples_match_their_structs(cuda):
    structs = [struct for path in KERNELS.glob("*.cu*") for struct in struct_fields(path.read_text("utf-8"))]
    twins = [
        (twin, fields) for twin in set(named_tuples()) for name, fields in structs if name == twin.__name__
    ]
    assert "Cells" in {twin.__name__ for twin, _ in twins}
    for twin, fields in twins:
        assert twin._fields == fields, twin.__name__
