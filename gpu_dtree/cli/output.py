"""Checks on the files that a command writes, made before the long work."""

import os
from pathlib import Path
from typing import Any

from gpu_dtree.model.atomic import replacing

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_output(path: Path, *inputs: Path) -> None:
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"Writing {path} would overwrite the input {source}. Choose another name.")
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: no permission to write in {path.parent}.")


def prepare_picture(path: Path, *inputs: Path) -> None:
    """Check that a picture can be written to `path`, and draw without a screen from now on."""
    check_output(path, *inputs)
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise ValueError(f"Cannot draw {path}: its name must end in {', '.join(PICTURE_SUFFIXES)}.")
    import matplotlib

    matplotlib.use("agg")


def save_picture(figure: Any, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=150)
