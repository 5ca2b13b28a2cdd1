"""The rules that keep the package's parts apart."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

from gpu_dtree import criteria
from gpu_dtree.kernel_source import KERNELS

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
STAGES = ("presort", "node_stats", "open_nodes", "partition", "sampling", "best_split", "assemble", "predict")


def module_file(name):
    """The file that a dotted name of the package is in."""
    path = PACKAGE.joinpath(*name[1:])
    found = [each for each in (path.with_suffix(".py"), path / "__init__.py") if each.is_file()]
    return found[-1].relative_to(PACKAGE) if found else module_file(name[:-1])


def imports():
    """Each importing file with each dotted name that it imports, inside functions too."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((path.relative_to(PACKAGE), module + each.name.split(".")) for each in node.names)


OWN_IMPORTS = {(path, module_file(name)) for path, name in imports() if name[0] == "gpu_dtree"}


def test_imports_point_down():
    for path, imported in OWN_IMPORTS:
        own, other = (each.parts[0].removesuffix(".py") for each in (path, imported))
        assert own == other or DEPTH[own] < DEPTH[other], (path, imported)


def test_no_module_is_in_a_cycle():
    graph = TopologicalSorter()
    for path, imported in OWN_IMPORTS:
        graph.add(path, imported)
    order = list(graph.static_order())  # or a CycleError that lists the cycle
    assert order.index(Path("arrays.py")) < order.index(Path("growth/grower.py"))


def test_the_numpy_backend_and_the_controller_know_nothing_of_cuda():
    for path, imported in OWN_IMPORTS:
        if path.parts[:2] == ("backends", "cpu") or path.parts[0] == "growth":
            assert imported.parts[:2] != ("backends", "cuda"), (path, imported)


def test_few_folders_import_cupy():
    folders = {path.parent.as_posix() for path, name in imports() if name[0] in ("cupy", "cupyx")}
    assert folders == {"backends/cuda", "data", "device"}


def test_a_stage_has_one_name_everywhere():
    for stage in STAGES:
        paths = (
            PACKAGE / f"backends/cpu/{stage}.py",
            PACKAGE / f"backends/cuda/{stage}.py",
            KERNELS / f"{stage}.cu",
        )
        assert all(path.is_file() for path in paths), stage


def test_each_criterion_is_a_module_that_is_registered():
    modules = {
        path.stem
        for path in (PACKAGE / "criteria").glob("*.py")
        if "\nCRITERION = " in path.read_text("utf-8")
    }
    assert modules >= {*criteria.FOR_CLASSES, *criteria.FOR_NUMBERS}
    assert all(callable(criteria.get(name).gain) for name in modules)
