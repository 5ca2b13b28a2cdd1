"""Every workload and goal. A suite is a function of whether there is a GPU; its goals are for an H100."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from bench.goals import Accuracy, AtMost, Case, Faster, Goal, Memory, Within
from bench.workload import CUML, SKLEARN, XGBOOST, Workload

K, M = 1_000, 1_000_000
Cases: TypeAlias = Iterator[Case]


class RealSet(NamedTuple):
    file: str
    """In the folder of --data. Fashion-MNIST has a folder of its own."""
    target: str
    rows: int
    """Those that have a target."""
    columns: int
    classes: int
    separator: str = ","


REAL_SETS = {
    "Covertype": RealSet("covtype.parquet", "Cover_Type", 581_012, 54, 7),
    "Covertype nominal": RealSet("covtype_nominal.parquet", "Cover_Type", 581_012, 12, 7),
    "KDD Cup 99": RealSet("kddcup99_10pct.parquet", "label", 494_021, 41, 23),
    "Flights": RealSet("flights.parquet", "arr_delay", 327_346, 18, 0),
    "Diamonds": RealSet("diamonds.parquet", "price", 53_940, 9, 0),
    "Adult": RealSet("adult.parquet", "income", 48_842, 14, 2),
    "Bank marketing": RealSet("bank_marketing.parquet", "y", 41_188, 20, 2),
    "California housing": RealSet("california_housing.parquet", "median_house_value", 20_640, 9, 0),
    "Higgs": RealSet("higgs_7500.parquet", "label", 7_500, 28, 2),
    "Wine quality": RealSet("winequality-white.csv", "quality", 4_898, 11, 0, ";"),
    "Titanic": RealSet("titanic.csv", "Survived", 891, 11, 2),
    "Fashion-MNIST": RealSet("", "", 70_000, 784, 10),
}


def real(name: str, at_most: int = 1000 * M, **fields: Any) -> Workload:
    facts = REAL_SETS[name]
    return Workload(min(at_most, facts.rows), facts.columns, facts.classes, source=name, **fields)


def case(workload: Workload, *goals: Goal, peers: bool = True, quick: bool = False) -> Case:
    return Case(workload, goals, peers, quick)


def gpu_peers(factor: float) -> Faster:
    return Faster(factor, (CUML, XGBOOST))


def cuml(factor: float) -> Faster:
    return Faster(factor, (CUML,))


def sklearn(factor: float) -> Faster:
    return Faster(factor, (SKLEARN,))


def floor(workload: Workload, gpu: bool) -> Case:
    """With the goal that every fit has, from some size up."""
    goal, least = (gpu_peers(2), 100 * K) if gpu else (sklearn(1), 10 * K)
    return case(workload, *[goal] * (workload.rows >= least))


def headline(gpu: bool) -> Cases:
    """Single trees on the workloads that the engine was tuned for."""
    if not gpu:
        full = Workload(100 * K)
        yield case(full, sklearn(4), quick=True)
        yield case(full.but(classes=0), sklearn(2), quick=True)
        yield case(full.but(classes=7), sklearn(1), quick=True)
        others = (
            full.but(depth=8),
            full.but(depth=16),
            full.but(criterion="entropy"),
            full.but(dtype="float64"),
        )
        yield from (floor(each, gpu) for each in (*others, real("Covertype")))
        return
    full = Workload(10 * M)
    yield case(full.but(depth=8), Within(50), gpu_peers(3), quick=True)
    yield case(full.but(depth=16), Within(75), gpu_peers(3), quick=True)
    yield case(full, Within(120), gpu_peers(14), sklearn(10_000), Memory(10, 100), quick=True)
    for plain in full.but(depth=8), full.but(depth=16), full:
        yield case(plain.but(container="NumPy"), Within(60, (plain,), "from CuPy"), peers=False)
        yield case(plain.but(criterion="entropy"), AtMost(1.5, (plain,), "Gini"), peers=False)
        yield case(plain.but(dtype="float64"), AtMost(2, (plain,), "float32"), peers=False)
    yield case(full.but(classes=0, depth=16), Within(120), cuml(6), Memory(10, 100), quick=True)
    yield case(full.but(classes=7, depth=16), Within(140), cuml(3), Memory(10, 100), quick=True)
    yield case(Workload(M), Within(25), gpu_peers(6), quick=True)
    yield case(real("Covertype"), Within(30), gpu_peers(2.4), quick=True)


def features(gpu: bool) -> Cases:
    """The cost of weights, missing values, nominal columns and the other options."""
    plain = Workload(10 * M if gpu else 100 * K, depth=16)
    twice = AtMost(2, (plain,), "the plain fit")
    yield case(plain)
    for twist in "weights", "whole weights", "10% NaN":
        yield case(plain.but(twist=twist), twice if gpu else sklearn(2), quick=twist == "10% NaN")
    yield case(plain.but(twist="nominal"), *[twice] * gpu)
    yield case(plain.but(twist="nominal", classes=7))
    yield case(plain.but(parameters=(("max_bins", 256),)))
    for workload in (
        plain.but(twist="4 outputs", classes=0),
        plain.but(criterion="poisson", classes=0),
        plain.but(parameters=(("class_weight", "balanced"),)),
        plain.but(parameters=(("max_leaf_nodes", 1000),)),
        plain.but(parameters=(("ccp_alpha", 1e-4),)),
    ):
        yield case(workload, gpu_peers(2) if gpu else sklearn(2))


def forests(gpu: bool) -> Cases:
    """Random forests, with every CPU thread for both libraries."""
    if not gpu:
        full = Workload(100 * K, trees=10)
        yield case(full.but(depth=16), sklearn(1), quick=True)
        others = real("Covertype", 100 * K, trees=20), real("Fashion-MNIST", 10 * K, trees=20)
        yield from (floor(each, gpu) for each in (full, full.but(rows=20 * K, classes=0), *others))
        return
    for full in Workload(M, trees=100), Workload(10 * M, trees=12):
        yield case(full.but(depth=16), cuml(3), quick=full.rows == M)
        yield case(full, cuml(8))
    yield case(real("Covertype", trees=100), cuml(5))
    yield case(real("Fashion-MNIST", trees=100), cuml(2))
    yield floor(Workload(M, classes=0, depth=16, trees=20), gpu)


def accuracy(gpu: bool) -> Cases:
    """Held-out accuracy of forests. Every library gets the same numbers, with levels as codes."""
    for name, rows in ("Covertype", 30 * K), ("Adult", 25 * K), ("Fashion-MNIST", 6 * K):
        yield case(real(name, rows, trees=100, action="accuracy"), Accuracy(0.3))


def splitter(gpu: bool) -> Cases:
    """`Splitter.best_splits`, once sorted."""
    given = Workload(10 * M if gpu else 100 * K, action="splitter")
    yield case(given, *[Within(30)] * gpu, peers=False, quick=True)
    yield case(given.but(classes=0), peers=False)


def predict(gpu: bool) -> Cases:
    """Predicting the rows of the fit."""
    forest = Workload(M if gpu else 50 * K, depth=16, trees=100 if gpu else 20, action="predict")
    yield case(forest, *[cuml(1)] * gpu, quick=gpu)
    yield case(forest.but(trees=0, depth=None))
    if gpu:
        yield case(forest.but(container="NumPy"))


def cli(gpu: bool) -> Cases:
    """`gpu-dtree fit` on a Parquet file, with --no-score and without. Imports are not timed."""
    library = Workload(M, depth=None if gpu else 8, action="read and fit", container="Arrow")
    for action in "command", "scored command":
        yield case(library.but(action=action), AtMost(1.5, (library,), "the library"), peers=False)


def sweep(gpu: bool) -> Cases:
    """Shapes, types, containers and real sets that nothing was tuned for."""
    base = Workload(M if gpu else 20 * K, depth=16)
    changes: list[dict[str, Any]] = [
        *({"rows": rows} for rows in (K, 10 * K, 100 * K, *[100 * M] * gpu)),
        *({"columns": columns} for columns in (4, 13, 200)),
        {"rows": 100 * K if gpu else 2 * K, "columns": 2000},
        *({"classes": classes} for classes in (0, 2, 3, 7, 100, 1000)),
        {"classes": 7, "criterion": "entropy"},
        {"classes": 0, "criterion": "poisson"},
        {"classes": 0, "dtype": "float64", "order": "F"},
        {"order": "F"},
        {"dtype": "float64"},
        *({"container": name} for name in (*["NumPy"] * gpu, "pandas", "Arrow", "PyTorch", "sparse")),
        *({"twist": twist} for twist in ("heavy ties", "sorted", "rare class")),
        {"twist": "heavy ties", "classes": 7, "depth": None},
        {"twist": "chain", "rows": 1500, "columns": 1, "depth": None},
        {"depth": 2},
        {"trees": 10, "classes": 7, "criterion": "entropy"},
        {"trees": 10, "twist": "10% NaN"},
        {"trees": 10, "columns": 200},
    ]
    yield from (floor(base.but(**change), gpu) for change in changes)
    for name in REAL_SETS:
        if name == "Fashion-MNIST":
            yield floor(real(name, M if gpu else 10 * K, depth=16), gpu)
        else:
            yield floor(real(name, M if gpu else 100 * K, depth=16, container="Arrow"), gpu)


def scaling(gpu: bool) -> Cases:
    """How our time grows with rows, columns and classes."""
    small = Workload(M if gpu else 10 * K, depth=16)
    for base in small, small.but(rows=10 * small.rows):
        yield case(base.but(rows=10 * base.rows), AtMost(13, (base,), "a tenth of the rows"), peers=False)
    for base in small.but(columns=20), small.but(columns=200):
        wider = base.but(columns=10 * base.columns)
        yield case(wider, AtMost(11, (base,), "a tenth of the columns"), peers=False)
    for criterion in None, "entropy":
        base = small.but(rows=10 * small.rows, classes=7, criterion=criterion)
        yield case(base.but(classes=100), AtMost(3, (base,), "7 classes"), peers=False)


def startup(gpu: bool) -> Cases:
    """The first fit of a process, from the end of the import. A cold start has no compiled kernels."""
    start = Workload(10 * K, depth=8, action="start", container="NumPy")
    yield case(start, Within(1000), peers=False)
    if gpu:
        yield case(start.but(action="cold start"), Within(3000, (start,), "a later start"), peers=False)


def auto(gpu: bool) -> Cases:
    """device="auto" against the better backend, round the sizes where its choice changes."""
    sizes = [Workload(rows, container="NumPy") for rows in (100, 300, K, 3 * K, 10 * K, 30 * K)]
    sizes += [sizes[2].but(columns=4), sizes[2].but(trees=100), sizes[4].but(depth=3)]
    sizes += [each.but(action="predict") for each in (sizes[2], sizes[5])]
    for workload in sizes * gpu:
        both = workload.but(device="cpu"), workload.but(device="cuda")
        yield case(workload.but(device="auto"), AtMost(1.5, both, "the better backend"), peers=False)


def memory(gpu: bool) -> Cases:
    """Device memory from host input, up to the largest fits: past 2^31 cells, and 500M rows."""
    shapes = (10 * M, 28, None), (100 * M, 28, 16), (2**21 + 8, 1024, 8), (250 * M, 28, 8), (500 * M, 28, 8)
    for rows, columns, depth in shapes * gpu:
        yield case(Workload(rows, columns, depth=depth, container="NumPy"), Memory(6, 100), peers=False)


SUITES: dict[str, Callable[[bool], Cases]] = {
    suite.__name__: suite
    for suite in (
        headline,
        features,
        forests,
        splitter,
        predict,
        cli,
        accuracy,
        startup,
        auto,
        scaling,
        sweep,
        memory,
    )
}
