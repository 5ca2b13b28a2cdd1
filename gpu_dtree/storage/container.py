"""The model file's container: a JSON document, the arrays that it refers to, and a checksum.

    magic (8 bytes) | version (uint32) | header size (uint64) | header | arrays | SHA-256 of all before

Nothing is compressed, and every size is held against the file's before any memory is taken for it.
"""

import hashlib
import json
import math
import os
import re
import struct
import sys
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from gpu_dtree.model.atomic import replacing

FORMAT_VERSION = 2
MAGIC = b"\x89GDTREE\n"

_PREFIX = struct.Struct("<8sIQ")
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_DTYPE = re.compile(r"\|[biu]1|<[iu][248]|<f[248]|(<U|\|S)[1-9][0-9]{0,7}|<[Mm]8\[[0-9]{0,6}[A-Za-z]{1,2}\]")


class ModelFileError(ValueError):
    """The file is not a model, is damaged, or comes from a later release."""


def can_store(dtype: np.dtype) -> bool:
    """Whether the container holds arrays of this type."""
    return dtype.kind != "T" and _DTYPE.fullmatch(dtype.newbyteorder("<").str) is not None


def write_file(path: str | os.PathLike[str], content: Any, arrays: Sequence[np.ndarray]) -> None:
    """Atomically store the JSON value `content` and `arrays`, whose types must pass `can_store`."""
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    layout = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    header = json.dumps(
        {"arrays": layout, "content": content}, allow_nan=False, separators=(",", ":")
    ).encode()
    checksum = hashlib.sha256()
    with replacing(path) as draft, draft.open("wb") as file:
        for part in (_PREFIX.pack(MAGIC, FORMAT_VERSION, len(header)), header, *map(_bytes_of, arrays)):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def read_file(path: str | os.PathLike[str]) -> tuple[int, Any, list[np.ndarray]]:
    """The format version, content and arrays that `write_file` stored. Their meaning is not checked here."""
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        name = repr(os.fspath(path))
        if not prefix.startswith(MAGIC):
            raise ModelFileError(
                f"{name} is not a gpu_dtree model file: `load` opens only what `save` wrote."
            )
        if len(prefix) == _PREFIX.size and (version := _PREFIX.unpack(prefix)[1]) > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} has format version {version}, which is newer than this release reads "
                f"({FORMAT_VERSION}). Upgrade gpu_dtree to open it."
            )
        try:
            return _read_body(file, prefix)
        except (ValueError, RecursionError) as error:
            raise damaged(path, error) from error


def damaged(path: str | os.PathLike[str], cause: Exception) -> ModelFileError:
    return ModelFileError(f"The model file {os.fspath(path)!r} is damaged: {cause}")


def require(condition: object, fault: str) -> None:
    """Raise a ValueError that states `fault`, unless `condition` holds."""
    if not condition:
        raise ValueError(f"{fault}.")


def _read_body(file: BinaryIO, prefix: bytes) -> tuple[int, Any, list[np.ndarray]]:
    room = os.fstat(file.fileno()).st_size - _PREFIX.size - _CHECKSUM_SIZE
    require(room > 0, "it is truncated")
    _, version, header_size = _PREFIX.unpack(prefix)
    require(version > 0, "it has no format version")
    require(header_size <= room, "it is truncated: its header is larger than the file")
    header = file.read(header_size)
    content, layout = _parse_header(header)

    claimed = sum(dtype.itemsize * math.prod(shape) for dtype, shape in layout)
    require(claimed <= room - header_size, "it is truncated: its arrays are larger than the file")
    require(claimed == room - header_size, "it has bytes after its end")
    checksum = hashlib.sha256(prefix + header)
    arrays = [np.empty(shape, dtype) for dtype, shape in layout]
    for array in arrays:
        file.readinto(_bytes_of(array))  # type: ignore[attr-defined]
        checksum.update(_bytes_of(array))
    require(
        file.read() == checksum.digest(), "its checksum does not match, so it was altered after it was saved"
    )
    for array in arrays:
        if array.dtype.kind == "U":
            require((array.reshape(-1).view("<u4") <= sys.maxunicode).all(), "a text array is not Unicode")
    return version, content, arrays


def _parse_header(header: bytes) -> tuple[Any, list[tuple[np.dtype, list[int]]]]:
    try:
        document = json.loads(header.decode("ascii"))
        return document["content"], [_parse_array(**entry) for entry in document["arrays"]]
    except (KeyError, TypeError, UnicodeDecodeError, json.JSONDecodeError) as error:
        raise ValueError("its header cannot be read.") from error


def _parse_array(dtype: str, shape: list[int]) -> tuple[np.dtype, list[int]]:
    require(_DTYPE.fullmatch(dtype), "an array has a type that is not allowed")
    is_shape = isinstance(shape, list) and len(shape) <= 3 and all(type(n) is int and n >= 0 for n in shape)
    require(is_shape and (all(shape) or max(shape) == 0), "an array has an impossible shape")
    return np.dtype(dtype), shape


def _bytes_of(array: np.ndarray) -> Any:
    return array.reshape(-1).view(np.uint8)
