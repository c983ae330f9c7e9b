"""A study's plots and its page."""

import base64
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from study_folders import filled

import drmg
from drmg.cli.main import main
from drmg.plots.studies import over_seeds, plot_certificates, plot_curves, plot_radius, plot_regret

HOSTILE = r"<script>alert(1)</script> $\nonsense{$ & _x"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data.strip())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    study = {"title": HOSTILE, "games": {"name": "cooperative", "label": HOSTILE}, "radii": [0.1, 0.7], "seeds": 3}
    study |= {"algorithms": ["certified", {"name": "mornavi", "bonus_scale": 0.03, "label": HOSTILE}], "episodes": 300}
    plan, store = filled(folder, study, 11)
    store.save(list(plan.jobs)[-1], {"status": "failed", "error": HOSTILE})
    return folder


def test_the_page_is_self_contained_and_labels_stay_text(folder, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["report", str(folder), "--json"])
    assert (stopped.value.code, json.loads(capsys.readouterr().out)) == (0, {"report": str(folder / "report.html")})
    page = Page(folder / "report.html")
    assert not {tag for tag, _ in page.tags} & {"script", "link", "a"}
    assert page.text.count(HOSTILE) >= 6
    assert any("11 done, 1 failed" in text for text in page.text)
    pictures = [attributes for tag, attributes in page.tags if tag == "img"]
    finals = ["Final value", "Final shortfall", "Final gap", "Final certificate"]
    curves = ["Value while learning", "Exact gap and certificate", "Regret"]
    assert [each["alt"] for each in pictures] == [*finals, *curves, *curves]
    for each in pictures:
        assert (
            ElementTree.fromstring(base64.b64decode(each["src"].removeprefix("data:image/svg+xml;base64,"))) is not None
        )


def test_plots_draw_the_means_on_the_axes_given(folder):
    results = drmg.experiments.load_results(folder)
    history = results.history.query("radius == 0.1")
    runs = results.runs.query("radius == 0.1")
    last = runs.groupby("algorithm", sort=False)[["value", "gap", "certificate", "regret"]].mean()
    for plot, columns in (
        (plot_curves, ["value"]),
        (plot_certificates, ["gap", "certificate"]),
        (plot_regret, ["regret"]),
    ):
        axes = Figure().subplots()
        assert plot(history, axes) is axes
        ends = [line.get_ydata()[-1] for line in axes.lines if len(line.get_ydata())]
        assert ends == pytest.approx(last[columns].melt(value_name="end")["end"].dropna().tolist())
        axes.figure.draw_without_rendering()
    exact, certified, _ = plot_radius(results.runs).lines
    assert exact.get_xydata() == pytest.approx(np.array([[0.1, 0.7], [0.7, 0.18]]))
    assert certified.get_ydata()[0] == pytest.approx(last.loc["certified", "value"])


def test_settings_that_differ_are_never_averaged_together(folder):
    labels = [line.get_label() for line in plot_curves(drmg.experiments.load_results(folder).history).lines]
    assert labels[:2] == ["certified, radius 0.1", "certified, radius 0.7"]
    assert len(labels) == 4


def test_a_run_that_stopped_early_stays_in_the_mean_but_its_regret_is_not_extended():
    lines = pd.DataFrame({"run": list("aabbb"), "seed": [0, 0, 1, 1, 1], "episodes": [1, 2, 1, 2, 3], "budget": 9})
    lines["gap"] = lines["regret"] = [4.0, 0.0, 6.0, 4.0, 2.0]
    assert over_seeds(lines, "episodes", "gap")["mean"].tolist() == [5, 2, 1]
    assert over_seeds(lines, "episodes", "regret")["mean"].tolist() == [5, 2]


@pytest.mark.parametrize(
    ("changes", "count", "pictures"),
    [
        ({}, 0, 0),
        ({"games": "study_games:Paced", "episodes": 10}, None, 1),
        ({"algorithms": {"name": "certified", "access": "offline"}, "episodes": [20, 200]}, None, 2),
        ({"algorithms": "mornavi", "games": "joint-actions:edge=0", "radii": [[0.1, 0.2]]}, None, 3),
    ],
)
def test_thin_studies_still_have_a_page(tmp_path, changes, count, pictures):
    filled(tmp_path, {"games": "cooperative", "radii": 0.1, "episodes": 30} | changes, count)
    assert sum(tag == "img" for tag, _ in Page(drmg.experiments.report(tmp_path)).tags) == pictures


def test_it_refuses_a_folder_or_a_page_that_is_not_its_own(tmp_path):
    with pytest.raises(drmg.DrmgError, match="not a study's folder"):
        drmg.experiments.report(tmp_path)
    filled(tmp_path, {"games": "cooperative", "radii": 0.1}, 0)
    assert drmg.experiments.report(tmp_path) == drmg.experiments.report(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(drmg.DrmgError, match="did not write it"):
        drmg.experiments.report(tmp_path)
