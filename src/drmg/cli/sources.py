"""Opening what a command's arguments name."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import drmg
from drmg.cli.parsing import label_from
from drmg.model.errors import DrmgError, UnknownStateError

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame
    from drmg.model.policy import Policy


def open_game(text: str, horizon: int | None, initial: str | None, discount: float | None) -> MarkovGame:
    def starting_from(label: Any) -> MarkovGame:
        return drmg.load_game(text, horizon=horizon, initial=label, discount=discount)

    label = None if initial is None else label_from(initial)
    try:
        return starting_from(label)
    except UnknownStateError:
        if not isinstance(label, int):
            raise
        return starting_from(initial)


def open_policy(text: str, game: MarkovGame) -> Policy:
    if text == "uniform":
        return drmg.Policy.uniform(game.layout)
    path = Path(text)
    if not path.exists():
        raise DrmgError(f"there is no policy {text!r}: give a table, a saved file, an --out folder, or uniform")
    return drmg.load_policy(path / "policy.csv" if path.is_dir() else path, game)
