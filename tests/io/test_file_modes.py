"""A file that is replaced is never more open to others than it was."""

import os
import stat

import pandas as pd
import pytest

import drmg
from drmg.io.atomic import atomic_path

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o666])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_mode_is_kept(tmp_path, mode, name):
    (tmp_path / name).touch()
    (tmp_path / name).chmod(mode)
    drmg.write_table(pd.DataFrame({"a": [1]}), tmp_path / name)
    assert mode_of(tmp_path / name) == mode


def test_the_temporary_file_is_private_from_its_creation(tmp_path, monkeypatch):
    (tmp_path / "old").touch(0o640)
    monkeypatch.setattr(os, "chmod", lambda *_, **__: None)
    with atomic_path(tmp_path / "old") as temporary:
        assert mode_of(temporary) == 0o600


def test_a_new_file_follows_the_umask(tmp_path):
    (tmp_path / "plain").touch()
    with atomic_path(tmp_path / "new") as temporary:
        temporary.write_text("new")
    assert mode_of(tmp_path / "new") == mode_of(tmp_path / "plain")


@pytest.mark.parametrize("allowed", [True, False])
def test_the_group_is_kept_or_else_its_rights_go_to_no_other(tmp_path, monkeypatch, allowed):
    def refuse(*_):
        raise PermissionError

    path = tmp_path / "shared"
    path.touch()
    path.chmod(0o640)
    groups = set(os.getgroups() if os.getuid() else (1, 2)) - {path.stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    os.chown(path, -1, min(groups))
    if not allowed:
        monkeypatch.setattr(os, "chown", refuse)
    with atomic_path(path) as temporary:
        temporary.write_text("new")
    assert (path.stat().st_gid == min(groups), mode_of(path)) == (allowed, 0o640 if allowed else 0o600)
