"""`drmg learn`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import drmg
from drmg.cli import describing, options
from drmg.cli.folder import claim, finish
from drmg.cli.options import flag
from drmg.cli.parsing import ball_from, given, settings_from
from drmg.cli.sources import open_game
from drmg.cli.waiting import progress_bar, working

if TYPE_CHECKING:
    from drmg.learners.run import Run


def learn(
    source: options.Game,
    tv: options.Tv = None,
    support: options.Support = None,
    kl: options.Kl = None,
    chi_square: options.ChiSquare = None,
    contamination: options.Contamination = None,
    fictitious_tv: options.FictitiousTv = None,
    equilibrium: options.Equilibrium = "cce",
    horizon: options.Horizon = None,
    initial: options.Initial = None,
    discount: options.Discount = None,
    algorithm: Annotated[str | None, flag("The algorithm (default certified).", "NAME")] = None,
    episodes: Annotated[int | None, flag("The most episodes to play.", "K")] = None,
    target_gap: Annotated[float | None, flag("Stop once the gap is shown to be this small.", "G")] = None,
    seed: Annotated[int | None, flag("The random seed (default 0).", "N")] = None,
    bonus_scale: Annotated[float | None, flag("Multiplies a published algorithm's bonus.", "X")] = None,
    changes: Annotated[list[str] | None, flag("Any other setting. May be repeated.", "NAME=VALUE", "--set")] = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Learn a robust equilibrium from play, and prove how good it is."""
    claim(out, ["policy.csv", "history.csv", "learning.png"])
    ball = ball_from(tv, support, kl, chi_square, contamination, fictitious_tv)
    settings = given(episodes=episodes, target_gap=target_gap, seed=seed, bonus_scale=bonus_scale)
    with working(), progress_bar("episodes") as report:
        game = open_game(source, horizon, initial, discount)
        run = drmg.learn(
            game,
            ball,
            equilibrium=equilibrium,
            algorithm=algorithm,
            progress=report,
            **settings | settings_from(changes),
        )
        check = drmg.evaluate(game, run.policy, ball, equilibrium)
    summary: dict[str, Any] = {**describing.game_fields(game), **describing.evaluation_fields(check)}
    lines = [*describing.game_lines(game), f"{run.algorithm} played {run.episodes:,} episodes."]
    if run.certificate:
        summary["certificate"] = describing.certificate_fields(run.certificate)
        lines += describing.certificate_lines(run.certificate)
    lines += describing.evaluation_lines(check, "In the true game, the exact gap is")
    files = {
        "policy.csv": lambda path: drmg.write_table(run.policy.to_table(), path),
        "history.csv": lambda path: drmg.write_table(run.history, path),
        "learning.png": lambda path: _draw(run, path),
    }
    finish(summary, lines, as_json, out, files)


def _draw(run: Run, path: Path) -> None:
    from drmg.plots.learning import learning_figure
    from drmg.plots.style import save_figure

    save_figure(learning_figure(run), path)
