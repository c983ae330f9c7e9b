"""Each page's Python examples run in order, in one namespace."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import drmg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL = {"dask", "distributed", "gymnasium", "icu_sepsis", "lbforaging", "pettingzoo", "pyspiel"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "README.md":  # it is read in a clone
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        monkeypatch.syspath_prepend(tmp_path)
    if page.name == "continuous.md":
        pytest.importorskip("torch")
    namespace = {"__name__": "example"}
    for example in examples(page):
        for package in sorted(OPTIONAL.intersection(re.findall(r"^(?:import|from) (\w+)", example, re.MULTILINE))):
            pytest.importorskip(package)
        if "pettingzoo.classic" in example:
            pytest.importorskip("pygame")
        exec(compile(example, page.name, "exec"), namespace)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("name", ["architecture.md", "certificate.md"])
def test_the_source_files_named_exist(name):
    files = [file for folder in ("src", "tests") for file in (ROOT / folder).rglob("*.py*")]
    named = re.findall(r"`([a-z_/]+\.pyi?)`", (ROOT / "docs" / name).read_text(encoding="utf-8"))
    assert named
    for path in named:
        assert any(file.match(path) for file in files), path


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in drmg.__all__:
        assert getattr(drmg, name).__doc__, name
        assert f"`{name}" in reference or f"`drmg.{name}`" in reference, name


def test_the_readme_quotes_what_its_first_command_prints():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    arguments = re.search(r"bin/drmg (.*)", text)[1].split()
    printed = subprocess.run([sys.executable, "-m", "drmg", *arguments], cwd=ROOT, capture_output=True, check=True)
    assert " ".join(re.findall(r"^> (.*)", text, re.MULTILINE)) in " ".join(printed.stdout.decode().split())
