"""Kernels are cached on disk, and a change in any file that they are compiled from discards them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import drmg

CALLER = """
from drmg.kernels.compiling import kernel
from drmg.model.callee import answer

@kernel
def ask():
    return answer()
"""
CALLEE = """
from drmg.kernels.compiling import inline

@inline
def answer():
    return {}
"""
PROBE = "from drmg.model.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "site" / "drmg"
    shutil.copytree(Path(drmg.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "model" / "caller.py").write_text(CALLER)
    (copy / "model" / "callee.py").write_text(CALLEE.format(1))
    return copy


def answer_and_hits(package, cache):
    settings = {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", PROBE], env=os.environ | settings, capture_output=True, check=True)
    return tuple(map(int, done.stdout.split()))


def test_an_upgrade_never_runs_stale_code(package, tmp_path):
    assert answer_and_hits(package, tmp_path / "cache") == (1, 0)
    assert answer_and_hits(package, tmp_path / "cache") == (1, 1)
    (package / "model" / "callee.py").write_text(CALLEE.format(2))
    assert answer_and_hits(package, tmp_path / "cache") == (2, 0)


def test_nothing_is_written_into_the_package_even_with_no_cache_folder(package, tmp_path):
    before = sorted(package.rglob("*"))
    (tmp_path / "file").write_text("")
    for cache in (tmp_path / "cache", tmp_path / "file" / "cannot be made"):
        assert answer_and_hits(package, cache) == (1, 0)
    assert sorted(package.rglob("*")) == before
