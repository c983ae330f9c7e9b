"""`drmg.experiments.report`: a study's results as one page that needs no other file and runs no script."""

import base64
import io
import math
import os
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from drmg.experiments.pages import table_html, write_page
from drmg.experiments.store import Results, load_results
from drmg.experiments.terms import unequal_terms
from drmg.plots.studies import plot_certificates, plot_curves, plot_radius, plot_regret, plot_tests
from drmg.plots.style import new_figure, take_caption

# A larger study has all its runs in the table, and figures for its first sections only.
MOST_SECTIONS = 24
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; max-width: 84rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, h3, p { overflow-wrap: anywhere } h2 { border-top: 1px solid #ddd; padding-top: 1rem; margin-top: 2rem }
p { max-width: 52rem } img { width: 100% }
figure { display: inline-block; width: 27rem; max-width: 100%; margin: 0 0 1rem; vertical-align: top }
figcaption { font-size: 12px; color: #555; padding: 0 1rem; overflow-wrap: anywhere }
.terms { border-left: 4px solid #E69F00; padding-left: 1rem }
.table { overflow: auto; max-height: 36rem } table { border-collapse: collapse; font-size: 13px }
th, td { padding: .25rem .45rem; text-align: left; border-bottom: 1px solid #e6e6e6 }
th { position: sticky; top: 0; background: #f3f3f3 } .number { text-align: right; white-space: nowrap }
"""
_GUIDE = (
    "Values and gaps are exact, in each agent's worst case. A gap is the most that an agent could gain by deviating, "
    "and a certificate is what the learner proved about it. Regret is the sum of the gaps of the policies played. "
    "Lines are means over seeds. A band is the 95% confidence interval of that mean at each point, by Student's t; "
    "it is rough where seeds are few and their results far from normal."
)
_SETTINGS = ["game", "ball", "radii", "equilibrium", "algorithm", "budget", "target_gap"]
_FIGURES = ["samples", "value", "equilibrium_value", "gap", "certificate", "regret", "seconds"]
_TEST_SETTINGS = ["test_game", "test_ball", "test_radii"]
_SECTION = ["game", "ball", "equilibrium"]


def report(folder: str | os.PathLike[str]) -> Path:
    """Write report.html in a study's folder, from the runs that have finished so far.

    >>> import tempfile, drmg
    >>> with tempfile.TemporaryDirectory() as out:
    ...     _ = drmg.experiments.sweep({"games": "cooperative", "radii": 0.1, "episodes": 20}, out)
    ...     report(out).name
    'report.html'
    """
    results = load_results(folder)
    path = Path(folder, "report.html")
    write_page(path, "report", results.title, _STYLE, _page(results))
    return path


def summary(lines: pd.DataFrame, settings: list[str] = _SETTINGS, figures: list[str] = _FIGURES) -> pd.DataFrame:
    """One line for each setting, with the mean over seeds and, where they differ, the standard deviation."""
    groups = lines[lines["status"] == "done"].groupby(settings, sort=False, dropna=False)
    means = groups[figures].mean()
    deviations = groups[figures].std()
    cells = {
        name: [_with_spread(mean, deviation) for mean, deviation in zip(means[name], deviations[name], strict=True)]
        for name in figures
        if means[name].notna().any()
    }
    table = pd.DataFrame({"seeds": groups.size(), **cells}).reset_index()
    # Algorithms that are to be compared stand together.
    comparison = table.groupby(settings[: settings.index("algorithm")], sort=False).ngroup()
    table = table.loc[comparison.sort_values(kind="stable").index]
    table["budget"] = [f"{amount:,}" if amount else "" for amount in table["budget"]]
    return table.dropna(axis=1, how="all").fillna("")


def _page(results: Results) -> Iterator[str]:
    runs = results.runs
    title = escape(results.title)
    counts = ", ".join(f"{count:,} {status}" for status, count in runs["status"].value_counts().items())
    versions = escape(" and ".join(sorted(runs["version"].unique())))
    yield f"<h1>{title}</h1><p>Runs: {counts}. Made with drmg {versions}.</p><p>{_GUIDE}</p>"
    yield from (f"<p>Skipped: {escape(reason)}.</p>" for reason in results.skipped)
    if len(results.failures):
        yield "<h2>Failed runs</h2>" + _counted(results.failures, ["game", "algorithm", "ball", "radii", "error"])
    if results.history.empty:
        return
    yield "<h2>Summary</h2><p>The mean ± the standard deviation over seeds, at the end of each run.</p>"
    sections = [own for _, own in runs.groupby(_SECTION, sort=False)]
    yield from _terms(list(dict.fromkeys(sentence for own in sections for sentence in unequal_terms(own))))
    yield _table(summary(runs), ["budget", "seeds", *_FIGURES])
    yield from _test_tables(results.tests)
    # As categories, algorithms keep their colours in a figure that lacks one of them.
    algorithms = {"algorithm": pd.CategoricalDtype(runs["algorithm"].unique().tolist())}
    for own in sections[:MOST_SECTIONS]:
        game, ball, notion = own[_SECTION].iloc[0]
        yield f"<h2>{escape(f'{game} · {ball} · {notion.upper()}')}</h2>"
        if len(sections) > 1:
            yield from _terms(unequal_terms(own))
        tables = (runs, results.history, results.tests)
        yield from _section(*(table[table["run"].isin(own["run"])].astype(algorithms) for table in tables))
    if len(sections) > MOST_SECTIONS:
        yield f"<p>Figures stop here: the other {len(sections) - MOST_SECTIONS:,} settings are in the summary.</p>"


def _terms(sentences: list[str]) -> Iterator[str]:
    if sentences:
        paragraphs = "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)
        yield f'<div class="terms"><p><b>Terms of the comparison</b></p>{paragraphs}</div>'


def _test_tables(tests: pd.DataFrame) -> Iterator[str]:
    if tests.empty:
        return
    counts = ", ".join(f"{count:,} {status}" for status, count in tests["status"].value_counts().items())
    yield f"<h2>Tests</h2><p>Each kept policy, judged exactly in the test's game and ball. Tests: {counts}.</p>"
    if (tests["status"] == "done").any():
        settings = [*_SETTINGS[:4], *_TEST_SETTINGS, *_SETTINGS[4:]]
        yield _table(summary(tests, settings, ["value", "gap"]), ["budget", "seeds", "value", "gap"])
    for column, heading in (("error", "Failed tests"), ("note", "Notes on the tests")):
        lines = tests[tests[column] != ""]
        if len(lines):
            yield f"<h3>{heading}</h3>" + _counted(lines, ["game", "algorithm", *_TEST_SETTINGS, column])


def _section(runs: pd.DataFrame, history: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    radii = list(dict.fromkeys(runs.sort_values("radius", kind="stable")["radii"]))
    if runs["radius"].nunique() > 1 and len(history):
        yield "<h3>Against the radius</h3>"
        yield from _figures(
            runs,
            ("Final value", ["value"], partial(plot_radius, y="value")),
            ("Final shortfall", ["equilibrium_value"], partial(plot_radius, y="shortfall")),
            ("Final gap", ["gap"], partial(plot_radius, y="gap")),
            ("Final certificate", ["certificate"], partial(plot_radius, y="certificate")),
        )
    if len(radii) > 3:
        yield f"<p>Figures follow for three of the {len(radii)} radii. The tables above hold them all.</p>"
        radii = [radii[0], radii[len(radii) // 2], radii[-1]]
    for radius in radii:
        yield f"<h3>Radius {escape(radius)}</h3>"
        unfinished = runs[(runs["radii"] == radius) & (runs["status"] != "done")]
        for algorithm, own in unfinished.groupby("algorithm", observed=True):
            yield f"<p>Not drawn: {len(own):,} runs of {escape(str(algorithm))} that failed or are still to do.</p>"
        yield from _figures(
            history[history["radii"] == radius],
            ("Value while learning", ["value"], plot_curves),
            ("Exact gap and certificate", ["gap", "certificate"], plot_certificates),
            ("Regret", ["regret"], plot_regret),
        )
        yield from _figures(
            tests[tests["radii"] == radius],
            ("Value in the tests", ["value"], partial(plot_tests, y="value")),
            ("Gap in the tests", ["gap"], partial(plot_tests, y="gap")),
        )


def _figures(table: pd.DataFrame, *wanted: tuple[str, list[str], Callable[..., Axes]]) -> Iterator[str]:
    """Each figure is given as its title, the columns that it draws, and its plot."""
    if table.empty:
        return
    absent = []
    for title, columns, plot in wanted:
        if table[columns].notna().any(axis=None):
            yield _figure(plot, table, title)
        else:
            absent.append(f"<p>There is no figure “{title}”, since no run here has a {' or '.join(columns)}.</p>")
    yield from absent


def _figure(plot: Callable[..., Axes], table: pd.DataFrame, title: str) -> str:
    figure, (axes,) = new_figure()
    plot(table, axes).set_title(title, loc="left", fontsize=11)
    caption = escape(" ".join(take_caption(axes)))
    # A plot of tests needs room for the name of each.
    plot_height = max(3.3, 0.4 * len(table[_TEST_SETTINGS].drop_duplicates())) if "test_game" in table else 3.3
    figure.set_figheight(plot_height)
    if legend := axes.get_legend():
        # Under the plot, any number of labels of any length leave the lines clear.
        legend.remove()
        handles, labels = axes.get_legend_handles_labels()
        labels = [textwrap.fill(label, 58, break_on_hyphens=False) for label in labels]
        columns = 2 if max(map(len, labels)) <= 24 else 1
        height = 0.2 * math.ceil(sum(1 + label.count("\n") for label in labels) / columns)
        figure.set_figheight(plot_height + height)
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<figure><img alt="{title}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def _counted(lines: pd.DataFrame, columns: list[str]) -> str:
    return _table(lines.groupby(columns, sort=False).size().rename("runs").reset_index(), ["runs"])


def _table(table: pd.DataFrame, numbers: list[str]) -> str:
    headings = {name: name.replace("_", " ").replace("radii", "radius") for name in table.columns}
    return table_html(table.rename(columns=headings), [headings[name] for name in numbers if name in headings])


def _with_spread(mean: float, deviation: float) -> str:
    def shown(number: float, digits: int) -> str:
        return f"{number:,.0f}" if abs(number) >= 10**digits else f"{round(number, 10) + 0.0:.{digits}g}"

    return "" if math.isnan(mean) else shown(mean, 4) + (f" ± {shown(deviation, 2)}" if deviation > 1e-10 else "")
