"""Every public function has an example, and every example runs."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import drmg

ROOT = Path(drmg.__file__).parent
WITH_EXAMPLES = [
    ".".join(("drmg", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", drmg.__all__)
def test_a_public_function_has_an_example(name):
    public = getattr(drmg, name)
    assert not inspect.isfunction(public) or ">>> " in public.__doc__


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(import_module(module), optionflags=doctest.ELLIPSIS)
    assert results.attempted
    assert not results.failed
