"""`drmg.experiments.report`: a study's results as one page that needs no other file and runs no script."""

import base64
import io
import math
import os
import textwrap
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from drmg.experiments.store import Results, load_results
from drmg.io.atomic import atomic_path
from drmg.model.errors import DrmgError
from drmg.plots.studies import plot_certificates, plot_curves, plot_radius, plot_regret
from drmg.plots.style import new_figure

# A larger study has all its runs in the table, and figures for its first sections only.
MOST_SECTIONS = 24
_HEAD = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="generator" content="drmg report">'
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; max-width: 84rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, h3, p { overflow-wrap: anywhere } h2 { border-top: 1px solid #ddd; padding-top: 1rem; margin-top: 2rem }
p { max-width: 52rem } img { width: 27rem; max-width: 100%; vertical-align: top }
.table { overflow: auto; max-height: 36rem } table { border-collapse: collapse; font-size: 13px }
th, td { padding: .25rem .45rem; text-align: left; border-bottom: 1px solid #e6e6e6 }
th { position: sticky; top: 0; background: #f3f3f3 } .number { text-align: right; white-space: nowrap }
"""
_GUIDE = (
    "Values and gaps are exact, in each agent's worst case. A gap is the most that an agent could gain by deviating, "
    "and a certificate is what the learner proved about it. Regret is the sum of the gaps of the policies played. "
    "Lines are means over seeds, and bands run from their 10th to their 90th percentile."
)
_SETTINGS = ["game", "ball", "radii", "equilibrium", "algorithm", "budget", "target_gap"]
_FIGURES = ["samples", "value", "equilibrium_value", "gap", "certificate", "regret", "seconds"]


def report(folder: str | os.PathLike[str]) -> Path:
    """Write report.html in a study's folder, from the runs that have finished so far."""
    results, path = load_results(folder), Path(folder, "report.html")
    if path.is_file() and not path.read_bytes().startswith(_HEAD.encode()):
        raise DrmgError(f"{path} exists, and drmg report did not write it; move it away first")
    with atomic_path(path) as temporary:
        temporary.write_bytes("\n".join(_page(results)).encode())
    return path


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """One line for each setting, with the mean over seeds and, where they differ, the standard deviation."""
    groups = runs[runs["status"] == "done"].groupby(_SETTINGS, sort=False, dropna=False)
    means, deviations = groups[_FIGURES].mean(), groups[_FIGURES].std()
    cells = {
        name: [_with_spread(mean, deviation) for mean, deviation in zip(means[name], deviations[name], strict=True)]
        for name in _FIGURES
        if means[name].notna().any()
    }
    table = pd.DataFrame({"seeds": groups.size(), **cells}).reset_index()
    settings = table.groupby(_SETTINGS[:4], sort=False).ngroup()
    table = table.loc[settings.sort_values(kind="stable").index]
    table["budget"] = [f"{amount:,}" if amount else "" for amount in table["budget"]]
    return table.dropna(axis=1, how="all").fillna("").rename(columns={"radii": "radius"})


def _page(results: Results) -> Iterator[str]:
    runs, title = results.runs, escape(results.title)
    counts = ", ".join(f"{count:,} {status}" for status, count in runs["status"].value_counts().items())
    yield f'{_HEAD}<meta name="viewport" content="width=device-width"><title>{title}</title><style>{_STYLE}</style>'
    yield f"<h1>{title}</h1><p>Runs: {counts}. Made with drmg {escape(runs['version'].iloc[0])}.</p><p>{_GUIDE}</p>"
    yield from (f"<p>Skipped: {escape(reason)}.</p>" for reason in results.skipped)
    if len(results.failures):
        failures = results.failures.groupby(["game", "algorithm", "ball", "radii", "error"], sort=False).size()
        yield "<h2>Failed runs</h2>" + _table(
            failures.rename("runs").reset_index().rename(columns={"radii": "radius"}), ["runs"]
        )
    if results.history.empty:
        return
    yield "<h2>Summary</h2><p>The mean ± the standard deviation over seeds, at the end of each run.</p>"
    yield _table(summary(runs), ["budget", "seeds", *_FIGURES])
    # As categories, algorithms keep their colours in a figure that lacks one of them.
    algorithms = {"algorithm": pd.CategoricalDtype(runs["algorithm"].unique().tolist())}
    runs, curves = runs.astype(algorithms), results.history.astype(algorithms)
    sections = list(curves.groupby(["game", "ball", "equilibrium"], sort=False))
    for (game, ball, notion), history in sections[:MOST_SECTIONS]:
        yield f"<h2>{escape(f'{game} · {ball} · {str(notion).upper()}')}</h2>"
        yield from _section(runs[runs["run"].isin(history["run"])], history)
    if len(sections) > MOST_SECTIONS:
        yield f"<p>Figures stop here: the other {len(sections) - MOST_SECTIONS:,} settings are in the summary.</p>"


def _section(runs: pd.DataFrame, history: pd.DataFrame) -> Iterator[str]:
    radii = list(dict.fromkeys(history.sort_values("radius", kind="stable")["radii"]))
    if runs["radius"].nunique() > 1:
        yield "<h3>Against the radius</h3>"
        for column, title in (("value", "Final value"), ("gap", "Final gap"), ("certificate", "Final certificate")):
            if runs[column].notna().any():
                yield _figure(plot_radius, runs, title, y=column)
    if len(radii) > 3:
        yield f"<p>Learning curves follow for three of the {len(radii)} radii.</p>"
        radii = [radii[0], radii[len(radii) // 2], radii[-1]]
    for radius in radii:
        lines = history[history["radii"] == radius]
        yield f"<h3>Radius {escape(radius)}</h3>"
        if lines["value"].notna().any():
            yield _figure(plot_curves, lines, "Value while learning")
        if lines[["gap", "certificate"]].notna().any(axis=None):
            yield _figure(plot_certificates, lines, "Exact gap and certificate")
        if lines["regret"].notna().any():
            yield _figure(plot_regret, lines, "Regret")


def _figure(plot: Callable[..., Axes], table: pd.DataFrame, title: str, **options: Any) -> str:
    figure, (axes,) = new_figure()
    plot(table, axes, **options).set_title(title, loc="left", fontsize=11)
    if legend := axes.get_legend():
        # Under the plot, any number of labels of any length leave the lines clear.
        legend.remove()
        handles, labels = axes.get_legend_handles_labels()
        labels = [textwrap.fill(label, 58, break_on_hyphens=False) for label in labels]
        columns = 2 if max(map(len, labels)) <= 24 else 1
        height = 0.2 * math.ceil(sum(1 + label.count("\n") for label in labels) / columns)
        figure.set_figheight(3.3 + height)
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}">'


def _table(table: pd.DataFrame, numbers: list[str]) -> str:
    kinds = [' class="number"' if name in numbers else "" for name in table.columns]

    def row(tag: str, cells: Any) -> str:
        return "<tr>" + "".join(f"<{tag}{k}>{escape(str(c))}</{tag}>" for k, c in zip(kinds, cells, strict=True))

    lines = [row("th", table.columns.str.replace("_", " ")), *(row("td", cells) for cells in table.to_numpy(object))]
    return '<div class="table"><table>' + "\n".join(lines) + "</table></div>"


def _with_spread(mean: float, deviation: float) -> str:
    def shown(number: float, digits: int) -> str:
        return f"{number:,.0f}" if abs(number) >= 10**digits else f"{round(number, 10) + 0.0:.{digits}g}"

    return "" if math.isnan(mean) else shown(mean, 4) + (f" ± {shown(deviation, 2)}" if deviation > 1e-10 else "")
