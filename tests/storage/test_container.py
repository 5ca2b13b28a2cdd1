import hashlib
import json
import pickle
import struct
import tracemalloc

import numpy as np
import pytest

from gpu_dtree.storage.container import MAGIC, ModelFileError, read_file, write_file


@pytest.fixture
def path(tmp_path):
    write_file(tmp_path / "model", {"a": [1, "é"]}, [np.arange(3), np.array(["x", "yz"])])
    return tmp_path / "model"


def forge(path, header, payload=b"", version=1, header_size=None):
    """A file with a valid checksum, written from the documented layout."""
    header = header if isinstance(header, bytes) else json.dumps(header).encode()
    body = MAGIC + struct.pack("<IQ", version, header_size or len(header)) + header + payload
    path.write_bytes(body + hashlib.sha256(body).digest())


def test_the_documented_layout_is_read(path):
    forge(path, {"arrays": [{"dtype": "<i2", "shape": [2]}], "content": "hi"}, b"\x01\x00\x00\x01")
    _, content, (array,) = read_file(path)
    assert (content, array.tolist()) == ("hi", [1, 256])


def test_arrays_come_back_whatever_their_layout(path):
    arrays = [
        np.arange(24.0).reshape(2, 3, 4).T[::2],
        np.arange(3, dtype=">i4"),
        np.array(True),
        np.empty(0, np.uint8),
        np.array([b"a", b"bc"]),
        np.array(["2024-01-01"], "M8[D]"),
    ]
    write_file(path, None, arrays)
    for written, read in zip(arrays, read_file(path)[2], strict=True):
        np.testing.assert_array_equal(read, written.astype(written.dtype.newbyteorder("=")), strict=True)


def test_every_truncation_and_every_altered_byte_is_refused(path):
    whole = path.read_bytes()
    split = [whole[:size] for size in range(len(whole))]
    altered = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*split, *altered, whole + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(ModelFileError, match="model"):
            read_file(path)


def test_errors_name_the_cause(path):
    whole = path.read_bytes()
    causes = {
        whole[:-5]: "truncated",
        whole[:-33] + b"\x01" + whole[-32:]: "altered",
        pickle.dumps([1]): "not a gpu_dtree model",
        b"PK\x03\x04" + bytes(100): "not a gpu_dtree model",
        MAGIC + struct.pack("<IQ", 3, 0) + b"any layout": "version 3.*newer.*Upgrade",
    }
    for content, cause in causes.items():
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match=cause):
            read_file(path)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("<f8", [2**28]),
        ("<f8", [2**62, 2**62]),
        ("<f8", [2**40, 0]),
        ("<f8", [-1, -1]),
        ("<f8", [1.0]),
        ("<U0", [2**40]),
        ("<U99999999", [1]),
        ("|O", [1]),
        ("<U2", [1]),
        ("<M8[zz]", [1]),
        (["<f8"], [1]),
    ],
)
def test_false_claims_are_refused_without_taking_memory(path, dtype, shape):
    forge(path, {"arrays": [{"dtype": dtype, "shape": shape}], "content": None}, b"\xff" * 8)
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match="damaged"):
            read_file(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options", [{"header": b"[" * 100_000}, {"header": b"9" * 100_000}, {"header": {}, "header_size": 2**60}]
)
def test_an_absurd_header_is_refused(path, options):
    forge(path, **options)
    with pytest.raises(ModelFileError, match="damaged"):
        read_file(path)
