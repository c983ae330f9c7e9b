"""The versions and systems that drmg says it runs on."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from study_games import VARIABLES

from drmg.workers.local import LocalWorkers

TESTS = Path(__file__).parent


@pytest.mark.parametrize("name", ["numba", "llvmlite"])
def test_the_compiler_is_capped_and_the_installed_one_is_within_the_cap(name):
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (allowed,) = [each.specifier for each in map(Requirement, project["dependencies"]) if each.name == name]
    assert version(name) in allowed
    assert "<" in {each.operator for each in allowed}


def test_on_windows_a_worker_gets_its_own_process_group(monkeypatch):
    def spawn(line, **options):
        raise RuntimeError(options["creationflags"])

    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 512, raising=False)
    monkeypatch.setattr(subprocess, "Popen", spawn)
    with pytest.raises(RuntimeError, match="512"):
        LocalWorkers(1, "drmg")


def test_the_library_and_its_tests_import_without_posix_signals():
    script = """
import signal, sys, pytest
for name in ("SIGKILL", "SIGHUP"):
    vars(signal).pop(name, None)
sys.exit(pytest.main(["--collect-only", "-n", "0", "-p", "no:cacheprovider"]))
"""
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, cwd=TESTS.parent, env=os.environ | VARIABLES, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]
