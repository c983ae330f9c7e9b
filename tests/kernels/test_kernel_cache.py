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


def answer_and_hits(package, cache, probe=PROBE):
    settings = {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", probe], env=os.environ | settings, capture_output=True, check=True)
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


def flip_one_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("files", "damage"),
    [("*.nb?", lambda _: b""), ("*.nbi", lambda content: content[:-9]), ("*.nbc", flip_one_bit)],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_cache_heals(package, tmp_path, files, damage):
    cache = tmp_path / "cache"
    answer_and_hits(package, cache)
    for file in cache.rglob(files):
        file.write_bytes(damage(file.read_bytes()))
    assert answer_and_hits(package, cache) == (1, 0)
    assert answer_and_hits(package, cache) == (1, 1)


@pytest.mark.skipif(os.name == "nt", reason="limits the size of files")
def test_kernels_run_when_the_cache_has_no_room(package, tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); "
    assert answer_and_hits(package, tmp_path / "cache", no_room + PROBE) == (1, 0)


def test_a_file_that_holds_the_code_for_other_types_is_not_run(package, tmp_path):
    cache = tmp_path / "cache"
    (package / "model" / "caller.py").write_text(CALLER + "\n@kernel\ndef double(x):\n    return 2 * x\n")
    probe = "from drmg.model.caller import double as f; print(f(3), int(f(1.5)), sum(f.stats.cache_hits.values()))"
    answer_and_hits(package, cache, probe)
    for_integers, for_floats = sorted(cache.rglob("*double*.nbc"))
    shutil.copy(for_integers, for_floats)
    assert answer_and_hits(package, cache, probe) == (6, 3, 1)


def test_turning_the_jit_off_affects_only_other_libraries(package, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    (package / "model" / "callee.py").write_text("import numpy as np" + CALLEE.format("int(np.isclose(1.0, 1.0))"))
    theirs = "; import numba; print(int(numba.njit(plain := lambda: 0) is plain))"
    assert answer_and_hits(package, tmp_path / "cache", PROBE + theirs) == (1, 0, 1)


def test_a_cached_kernel_finds_one_that_it_calls_even_if_that_is_compiled_anew(package, tmp_path):
    cache = tmp_path / "cache"
    inner = "\n@kernel\ndef apart():\n    return 5\n\n@kernel\ndef other():\n    return 7\n"
    (package / "model" / "callee.py").write_text(
        CALLEE.replace("import inline", "import inline, kernel").format("apart()") + inner
    )
    assert answer_and_hits(package, cache) == (5, 0)
    assert answer_and_hits(package, cache) == (5, 1)
    for file in cache.rglob("*apart*"):
        file.unlink()
    # Symbols are numbered in the order of compiling, so this one's changes.
    assert answer_and_hits(package, cache, "from drmg.model.callee import other; other(); " + PROBE) == (5, 1)
