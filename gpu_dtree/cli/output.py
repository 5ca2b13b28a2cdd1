"""Checks on the files that a command writes, made before the long work."""

import os
from pathlib import Path
from typing import Any

from gpu_dtree.cli.arguments import PARQUET_SUFFIXES
from gpu_dtree.model.atomic import replacing

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
OTHER_FORMATS = (
    *PARQUET_SUFFIXES,
    *PICTURE_SUFFIXES,
    ".csv",
    ".tsv",
    ".xlsx",
    ".json",
    ".sql",
    ".onnx",
    ".gz",
)


def check_output(path: Path, *inputs: Path) -> None:
    for source in inputs:
        _protect(source, path)
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: no permission to write in {path.parent}.")


def check_model_name(path: Path) -> None:
    """A name such as test.csv is a slip that would cost a data file."""
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(
            f"Cannot write {path}: a model is not a {path.suffix} file. Name it, say, tree.model."
        )


def _protect(source: Path, output: Path) -> None:
    """Refuse an output that is `source` or lies in it, by whatever links either is reached."""
    parts = [source]
    for folder, folders, files in os.walk(source, followlinks=True):
        parts += [Path(folder, name) for name in folders + files]
    taken = {_identity(part) for part in parts if part.exists()}
    if output.exists() and _identity(output) in taken:
        raise ValueError(f"Writing {output} would overwrite the input {source}. Choose another name.")
    folder_of_link = Path(os.path.realpath(output.parent))
    around = folder_of_link, *folder_of_link.parents, *Path(os.path.realpath(output)).parents
    if any(place.exists() and _identity(place) in taken for place in around):
        raise ValueError(f"Writing {output} would change the input folder {source}. Write outside it.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def prepare_picture(path: Path, *inputs: Path) -> None:
    """Check that a picture can be written to `path`, and draw without a screen from now on."""
    check_output(path, *inputs)
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise ValueError(f"Cannot draw {path}: its name must end in {', '.join(PICTURE_SUFFIXES)}.")
    import matplotlib

    matplotlib.use("agg")


def save_picture(figure: Any, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)
