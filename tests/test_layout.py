"""The rules that keep the package's parts apart."""

import ast
from pathlib import Path
from typing import get_args

from gpu_dtree.criteria import FOR_CLASSES, FOR_NUMBERS
from gpu_dtree.params import CriterionName

PACKAGE = Path(__file__).parents[1] / "gpu_dtree"
LAYERS = [
    ("cli", "dask"),
    ("__init__",),
    ("estimators", "splitter"),
    ("explain", "export", "storage"),
    ("growth",),
    ("backends",),
    ("model",),
    ("data", "datasets"),
    ("criteria", "device"),
    ("records",),
    ("params", "exact_math", "kernel_source"),
    ("arrays",),
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imports():
    """Each importing file, with the dotted name that it imports as a list."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((path.relative_to(PACKAGE), module + each.name.split(".")) for each in node.names)


def test_imports_point_down():
    for path, (library, *name) in imports():
        own = path.parts[0].removesuffix(".py")
        other = name[0] if name and name[0] in DEPTH else "__init__"
        assert library != "gpu_dtree" or own == other or DEPTH[own] < DEPTH[other], (path, name)


def test_only_the_cuda_backend_imports_cupy():
    folders = {path.parent.as_posix() for path, name in imports() if name[0] in ("cupy", "cupyx")}
    assert folders == {"backends/cuda", "data", "device"}


def test_users_can_name_every_criterion_of_the_engine():
    assert set(FOR_CLASSES + FOR_NUMBERS) == set(get_args(CriterionName))
