"""The host packs each struct, and reads each record, as the compiler lays it out."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import gpu_dtree
from gpu_dtree.backends.cuda.variants import all_variants
from gpu_dtree.kernel_source import struct_fields

HOST_CODE = "".join(path.read_text("utf-8") for path in Path(gpu_dtree.__file__).parent.rglob("*.py"))
USED = set(re.findall(r'\b(?:Struct|Field|struct_fields)\(\s*"(\w+)"', HOST_CODE))
PROGRAMS = {stage: variant.program(f"{stage}.cu") for stage, variant in dict(all_variants()).items()}


def declared(code):
    return sorted(USED & set(re.findall(r"(?m)^struct (\w+)", code)))


def test_every_struct_that_the_host_names_is_in_some_stage():
    assert {"Level", "Split"} < USED == {name for code, _ in PROGRAMS.values() for name in declared(code)}


@pytest.mark.parametrize("stage", PROGRAMS)
def test_offsets_sizes_and_types(cuda, stage):
    layout = importlib.import_module("gpu_dtree.backends.cuda.launch")._layout
    (code, options), questions, expected = PROGRAMS[stage], [], []
    for name in declared(code):
        packer, offset = layout(name)[0], 0
        for field, letters in zip(struct_fields(name), re.findall(r"\d*\w", packer.format), strict=True):
            member, size = f"(({name}*)out)->{field}", int(letters[:-1] or 8)
            questions += [f"(char*)&{member} - (char*)out", f"sizeof({member})", f"is_double({member})"]
            expected += [offset, size, letters == "d"]
            offset += size
        questions, expected = [*questions, f"sizeof({name})"], [*expected, packer.size]
    code = re.sub(r'extern "C" __global__ void __launch_bounds__\(.*?\)', "__device__ inline void", code)
    code += "template <class T> __device__ bool is_double(const T&) { return false; }\n"
    code += "__device__ bool is_double(const double&) { return true; }\n"
    answers = "".join(f"out[{at}] = {question};" for at, question in enumerate(questions))
    module = cuda.RawModule(
        code=f'{code} extern "C" __global__ void ask(i64* out) {{ {answers} }}', options=options
    )
    out = cuda.empty(len(questions), np.int64)
    module.get_function("ask")((1,), (1,), (out,))
    assert dict(zip(questions, out.get().tolist(), strict=True)) == dict(
        zip(questions, expected, strict=True)
    )


def test_a_field_that_the_struct_lacks_is_refused(cuda):
    with pytest.raises(KeyError, match="n_row"):
        importlib.import_module("gpu_dtree.backends.cuda.launch").Struct("Matrix", n_row=1)
