import os
import stat

import pytest

from gpu_dtree.model.atomic import replacing


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path / "m", "old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "m") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m": "old"}


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and links")
def test_permissions_and_links_survive(tmp_path):
    write(tmp_path / "m", "old")
    (tmp_path / "plain").touch()
    assert (tmp_path / "m").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "m").chmod(0o640)
    (tmp_path / "link").symlink_to("m")
    write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "m").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == 0o640


def test_the_longest_name_works(tmp_path):
    write(tmp_path / ("m." + "x" * 253), "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_errors_name_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.model"):
        write(tmp_path / "nowhere" / "model", "")
    with pytest.raises(OSError, match="not a regular file"):
        write(tmp_path, "")
