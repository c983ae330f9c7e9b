import json
import os
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(name):
    return runpy.run_path(str(EXAMPLES / name))["main"]()


def test_the_bridge_policy_earns_what_its_certificate_says(tmp_path, monkeypatch):
    pytest.importorskip("pettingzoo")
    monkeypatch.chdir(tmp_path)
    run, results = run_example("bridge.py")
    assert run.certificate.gap < 0.1
    for totals in results.values():
        # The safe way: one courier walks over in two steps, and the other waits and follows.
        assert sum(totals.values()) == pytest.approx(0.9 + 0.7)
        assert all(total >= floor > 0.6 for total, floor in zip(totals.values(), run.certificate.values, strict=True))


def test_the_sepsis_example_meets_the_reference_values(capsys):
    pytest.importorskip("icu_sepsis")
    results = run_example("sepsis.py")
    assert "not medical advice" in capsys.readouterr().out
    assert results["robust"][1] > results["ordinary"][1]
    if "DRMG_REFERENCE_DATA" not in os.environ:
        pytest.skip("the reference values need DRMG_REFERENCE_DATA")
    expected = json.loads(Path(os.environ["DRMG_REFERENCE_DATA"], "expected.json").read_text())["icu-sepsis (package)"]
    assert results["ordinary"][0] == pytest.approx(expected["nominal"], abs=1e-6)
    assert results["robust"][1] == pytest.approx(expected["tv_0.05"], abs=1e-6)
