"""Count float64 instructions in the machine code: `python -m bench.float64 [sm_89]`.

It needs no GPU, only the CUDA toolkit's `nvcc` and `nvdisasm` on the PATH. The count "a cell" is for
one turn of the scoring loop in which the float32 ceiling is computed and turns every cut away.
"""

import re
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph, lil_array

from gpu_dtree.backends.cuda.sources import OPTIONS, source
from gpu_dtree.backends.cuda.variants import search_stage
from gpu_dtree.backends.task import Kind, Weighting

_FLOAT64 = re.compile(r"\b(DADD|DMUL|DFMA|DSETP|DMNMX)\b|\.F64|64H|CALL.*(channel_term|exact_log|f64)")
"""A call to a float64 function counts as one."""
_TARGET = re.compile(r"BRA.*\((\.L\w+)\)")


class Kernel:
    def __init__(self, listing: str, name: str) -> None:
        self.instructions: list[str] = []
        labels = {}
        for line in listing.split(f".text.{name}:")[1].split("//---")[0].splitlines():
            if label := re.match(r"(\.L\w+):", line):
                labels[label[1]] = len(self.instructions)
            elif instruction := re.match(r"\s+/\*\w+\*/\s+(.*);", line):
                self.instructions.append(instruction[1])
        targets = map(_TARGET.search, self.instructions)
        self.jumps = {index: labels[target[1]] for index, target in enumerate(targets) if target}
        self.is_float64 = [bool(_FLOAT64.search(each)) for each in self.instructions]

    def per_cell(self) -> int:
        """The fewest float64 instructions round the loop over cells, through its screen if it has one."""
        size = len(self.instructions)
        steps = lil_array((size, size))
        for index, instruction in enumerate(self.instructions[:-1]):
            cost = self.is_float64[index] + 1e-6  # a zero would be no edge
            if not re.fullmatch(r"(BRA `\S+|EXIT|RET.*) *", instruction):
                steps[index, index + 1] = cost
            if index in self.jumps:
                steps[index, self.jumps[index]] = cost
        costs = csgraph.shortest_path(steps.tocsr(), indices=(starts := self._marks()))
        rounds = costs[:, starts].T + costs[:, starts] + np.diag(np.full(len(starts), np.inf))
        scans = [i for i, start in enumerate(starts) if "SHFL" in self.instructions[start]]
        screens = [i for i, start in enumerate(starts) if "FSETP" in self.instructions[start]]
        through_screen = rounds[np.ix_(scans, screens)].min()
        return round(through_screen if np.isfinite(through_screen) else rounds[np.ix_(scans, scans)].min())

    def _marks(self) -> list[int]:
        """The steps of the prefix sums, and the float32 comparisons."""
        return [i for i, each in enumerate(self.instructions) if re.search(r"SHFL\.UP|FSETP", each)]


def disassemble(stage: str, architecture: str, **defines: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        code, binary = Path(folder, "stage.cu"), Path(folder, "stage.cubin")
        code.write_text(source(stage))
        flags = [*OPTIONS, "-ftz=true", "-w", "-cubin", *(f"-D{k}={v}" for k, v in defines.items())]
        subprocess.run(["nvcc", *flags, f"-arch={architecture}", "-o", binary, code], check=True)
        return subprocess.check_output(["nvdisasm", "-c", binary], text=True)


def main(architecture: str = "sm_89") -> None:
    print(f"partition: {sum(Kernel(disassemble('partition', architecture), 'partition').is_float64)}\n")
    print(
        "| sums | weights | criterion | in sum_tiles | in score | in score, a cell |\n" + "| --- " * 6 + "|"
    )
    for kind, weighting, logarithmic in product(Kind, Weighting, (0, 1)):
        defines = {"KIND": int(kind), "WEIGHTING": int(weighting), "LOGARITHMIC": logarithmic}
        listing = disassemble(search_stage(kind), architecture, ONE_OUTPUT=1, **defines)
        sums, score = Kernel(listing, "sum_tiles"), Kernel(listing, "score")
        names = kind.name.lower(), weighting.name.lower(), ("squared", "logarithmic")[logarithmic]
        print(
            "|",
            " | ".join(map(str, (*names, sum(sums.is_float64), sum(score.is_float64), score.per_cell()))),
            "|",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
