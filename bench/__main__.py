"""Time gpu_dtree beside scikit-learn, shap, cuML and XGBoost, and print a report in Markdown.

With a GPU it runs the GPU's sizes; without one, the CPU's sizes against scikit-learn.
The exit status is 1 if one of our runs failed or gave a wrong result.
"""

import argparse
import math
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bench import report
from bench.goals import Case
from bench.runner import Limits, Runner
from bench.suites import SUITES
from bench.workload import CUML, OURS, SHAP, SKLEARN, XGBOOST, Outcome, Setup, Workload
from gpu_dtree.device.status import gpu_status

_PEERS = {"sklearn": SKLEARN, "shap": SHAP, "cuml": CUML, "xgboost": XGBOOST}
_GPU_PEERS = ("cuml", "xgboost")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:10}{suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", default=["main"], help="default: main")
    add("--only", type=re.compile, default="", metavar="REGEX", help="only the workloads whose label matches")
    add("--list", action="store_true", help="print the labels, and run nothing")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="whose sizes and peers to run")
    add(
        "--peers",
        nargs="*",
        choices=list(_PEERS),
        default=list(_PEERS),
        help="default: all that are installed",
    )
    add(
        "--peer-path",
        type=_peer_path,
        action="append",
        default=[],
        metavar="PEER=DIR",
        help="import it from DIR",
    )
    add("--data", metavar="DIR", help="the folder of the real sets; bench/suites.py has their file names")
    add(
        "--fashion-mnist",
        default="/usr/share/datasets/fashion-mnist",
        metavar="DIR",
        help="default: %(default)s",
    )
    add("--limit", type=float, metavar="SECONDS", help="for one run of a peer (15 with a GPU, else 30)")
    add("--minutes", type=float, help="start no more work after this long (9 with a GPU, else no limit)")
    add("--max-rows", type=int, metavar="N", help="shrink larger workloads, which then have no goals")
    add("--stages", action="store_true", help="also time each stage of our work, in a further run")
    return parser


def _peer_path(text: str) -> tuple[str, str]:
    peer, _, folder = text.partition("=")
    if peer not in _GPU_PEERS or not folder or not Path(folder).is_dir():
        raise argparse.ArgumentTypeError("give cuml=DIR or xgboost=DIR, with a folder that exists")
    return _PEERS[peer], str(Path(folder).resolve())


def select(options: argparse.Namespace, on_gpu: bool) -> dict[str, list[Case]]:
    def shrunk(case: Case) -> Case:
        if options.max_rows is None or case.workload.rows <= options.max_rows:
            return case
        return case._replace(workload=case.workload.but(rows=options.max_rows), goals=())

    def wanted(case: Case) -> bool:
        return bool(options.only.search(case.workload.label))

    chosen = {name: map(shrunk, filter(wanted, SUITES[name](on_gpu))) for name in options.suites}
    return {name: list(dict.fromkeys(cases)) for name, cases in chosen.items()}


def main(argv: Sequence[str]) -> int:
    parser = build_parser()
    options = parser.parse_args(argv)
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)!r}; there are {', '.join(SUITES)}")
    gpu = None if options.device == "cpu" else gpu_status()
    if gpu and not gpu.usable and options.device == "cuda" and not options.list:
        parser.error(f"{gpu.reason} {gpu.hint}")
    on_gpu = options.device == "cuda" or bool(gpu and gpu.usable)
    suites = select(options, on_gpu)
    if not (cases := [case for of_suite in suites.values() for case in of_suite]):
        parser.error(f"no workload for the {'GPU' if on_gpu else 'CPU'} matches; --list shows them")
    if options.list:
        print("\n".join(f"{name}: {case.workload.label}" for name in suites for case in suites[name]))
        return 0

    limits = Limits(
        options.limit or (15 if on_gpu else 30), 60 * (options.minutes or (9 if on_gpu else math.inf))
    )
    setup = Setup(on_gpu, options.data, options.fashion_mnist, tuple(options.peer_path), options.stages)
    runner = Runner(setup, limits)
    peers = [_PEERS[peer] for peer in options.peers if on_gpu or peer not in _GPU_PEERS]
    outcomes: dict[tuple[Workload, str], Outcome] = {}
    with suppress(KeyboardInterrupt):  # report what there is
        for workload, name, outcome in runner.run(cases, peers):
            outcomes[workload, name] = outcome
            detail = report.duration(outcome.seconds) if outcome.seconds else outcome.note
            print(f"{name}: {workload.label}: {outcome.status}, {detail}", file=sys.stderr)
    facts = {"Command": f"`{shlex.join(['python', '-m', 'bench', *argv])}`"}
    facts |= report.describe_machine(gpu if on_gpu else None) | runner.versions
    print(report.markdown(facts, suites, outcomes))
    ours = (outcome.status for (_, name), outcome in outcomes.items() if name == OURS)
    return int(any(status in ("failed", "timed out") for status in ours))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
