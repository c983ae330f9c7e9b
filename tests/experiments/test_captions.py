"""Plots and reports say how they were made, what they leave out, and where the terms differ."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from study_folders import filled

import drmg
from drmg.experiments.terms import unequal_terms
from drmg.plots.studies import draw, over_seeds, plot_certificates, plot_curves, plot_radius, plot_regret
from drmg.plots.style import axes_or_new, legend_below, new_figure, take_caption, tidy


def history(**algorithms):
    """Each algorithm's numbers are (seeds, checkpoints), and stand in every column."""
    lines = [
        {"algorithm": name, "run": f"{name}{seed}", "seed": seed, "budget": 9, "episodes": point + 1, "value": number}
        for name, numbers in algorithms.items()
        for (seed, point), number in np.ndenumerate(np.array(numbers, float))
    ]
    table = pd.DataFrame(lines)
    return table.assign(samples=table["episodes"], **dict.fromkeys(["gap", "regret", "certificate"], table["value"]))


def said(axes):
    axes.figure.draw_without_rendering()
    return " ".join(take_caption(axes))


def test_a_band_is_the_t_interval_of_the_mean_and_the_caption_says_so():
    numbers = np.random.default_rng(0).normal(size=(6, 3))
    spread = over_seeds(history(a=numbers), "episodes", "value")
    expected = stats.ttest_1samp(numbers, 0).confidence_interval(0.95)
    assert pytest.approx(np.array(expected)) == spread[["low", "high"]].to_numpy().T
    assert "6 seeds, with the 95% confidence interval of each (Student's t)" in said(plot_curves(history(a=numbers)))
    assert "One seed gives no confidence interval: a." in said(plot_curves(history(a=numbers[:1])))


@pytest.mark.parametrize("plot", [plot_regret, plot_certificates])
@pytest.mark.parametrize("numbers", [[0, 0], [-30, -1], [0, 1e-9]])
def test_zeros_and_negatives_stay_in_view(plot, numbers):
    axes = plot(history(large=[[1, 500]], other=[numbers]))
    low, high = axes.get_ylim()
    assert axes.get_yscale() == "symlog"
    assert low < min(numbers) < 500 < high
    assert "Not drawn" not in said(axes)


def test_a_trivial_change_does_not_fill_the_plot_and_a_large_one_does():
    low, high = plot_curves(history(a=[[10, 10.001]])).get_ylim()
    assert low < 9.5 < 10.5 < high
    low, high = plot_curves(history(a=[[5, 10]])).get_ylim()
    assert 4.5 < low < high < 10.5


def test_a_shortfall_is_drawn_on_the_scale_of_the_values():
    runs = history(a=[[9.999, 7.998]]).assign(radius=[0.1, 0.2], radii=["0.1", "0.2"], status="done")
    axes = plot_radius(runs.assign(equilibrium_value=[10, 8]), y="shortfall")
    assert axes.lines[0].get_ydata() == pytest.approx([0.001, 0.002])
    assert axes.get_ylim()[1] > 0.9


def test_a_shared_legend_names_each_line_once_and_covers_no_panel():
    figure, panels = new_figure(2)
    plot_curves(history(a=[[1, 2]], b=[[2, 1]]), panels[0])
    plot_curves(history(b=[[2, 1]], c=[[1, 2]]), panels[1])
    legend_below(figure, panels)
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["a", "b", "c"]
    for axes in panels:
        assert axes.get_legend() is None
        assert not legend.get_window_extent().overlaps(axes.get_tightbbox())


def test_a_small_line_beside_a_large_one_stays_in_view():
    axes = plot_certificates(history(large=[[400, 500]], other=[[1e-3, 2e-3]]))
    assert axes.get_ylim()[0] < 1e-3
    # Too close to 0 to be told from it, so the caption must say what the axis does.
    assert "linear within 1 of 0" in said(axes)


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ([[np.nan, np.nan]], "Not drawn, for lack of any value: b."),
        ([[np.inf, 1]], "1 points of b where the value is infinite"),
        ([[1, 2], [np.nan, np.nan]], "b leaves out 1 of its seeds"),
    ],
)
def test_what_cannot_be_drawn_is_named(numbers, words):
    assert words in said(plot_curves(history(a=[[1, 2]], b=numbers)))


def test_other_omissions_are_named():
    table = history(a=[[1, 2], [3, 4]])
    assert "for spending no episodes: a." in said(plot_regret(table.assign(episodes=0)))
    assert "Only the largest budget, 9, is drawn of: a." in said(plot_curves(table.assign(budget=[5, 5, 9, 9])))
    assert "until the first seed stopped: a." in said(plot_regret(history(a=[[1, 2, 3], [1, 2, np.nan]])))
    for plot in (plot_curves, plot_radius):
        with pytest.raises(drmg.DrmgError, match="no column 'loss'"):
            plot(table, y="loss")
    axes = axes_or_new(None)
    draw(axes, pd.DataFrame({"mean": [0.0, 1.0]}), 0, "mine")
    axes.set_yscale("log")
    assert "1 of 2 points of mine, which are 0 or less" in said(tidy(axes, "x", "y"))


def test_more_lines_than_colours_still_look_different():
    axes = plot_curves(history(**{f"a{number}": [[number, 1]] for number in range(64)}))
    assert len({(line.get_color(), line.get_marker()) for line in axes.lines[:63]}) == 63
    assert "Past 63 lines" in " ".join(take_caption(axes))


def test_radii_with_the_same_largest_are_not_averaged(tmp_path):
    runs = filled(tmp_path, {"games": "general-sum", "radii": [0.6, [0.1, 0.6]], "episodes": 30})[1].results().runs
    drawn = {line.get_label(): line.get_ydata()[0] for line in plot_radius(runs).lines}
    assert [drawn["certified"], drawn["certified, radii 0.1,0.6"]] == pytest.approx(runs["value"].tolist())


def test_the_report_says_where_terms_differ_and_its_advice_makes_them_equal(tmp_path):
    def terms(*algorithms):
        study = {"games": "cooperative", "radii": 0.1, "episodes": 20, "samples": 500, "algorithms": algorithms}
        return unequal_terms(filled(tmp_path, study)[1].results().runs)

    (sentence,) = terms("certified", "mornavi")
    assert "shared (certified); kept apart (mornavi)" in sentence
    assert "set stationary = false for certified, or stationary = true for mornavi" in sentence
    assert sentence in drmg.experiments.report(tmp_path).read_text(encoding="utf-8")
    assert terms({"name": "certified", "stationary": False}, "mornavi") == []
    assert terms("certified", {"name": "mornavi", "stationary": True}) == []
    access, told = terms("certified", {"name": "certified", "access": "offline", "label": "logged"})
    assert "playing episodes (certified); reading a log (logged)" in access
    assert "the reward table (certified)" in told
