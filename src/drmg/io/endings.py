"""Finding the column of a table that says where episodes end. Ignoring one would let play go on and earn more."""

import re

import numpy as np

from drmg.io.columns import Columns
from drmg.kernels.arrays import Flags
from drmg.model.errors import DrmgError

_ENDING = re.compile(r"terminat|terminal|(?<![a-z])(done|end|ended|over|gameover|finished|absorbing|last)s?(?![a-z])")
_CUT_SHORT = re.compile(r"truncat|time.?(out|limit)")


def other_ending_columns(columns: Columns) -> dict[str, Flags]:
    """The columns of true and false whose names suggest endings, such as done, by header."""
    return {header: flags for header, flags in columns.other_flags().items() if _ENDING.search(_words(header))}


def endings_of_game(columns: Columns) -> Flags | None:
    """Which transitions end the episode, or None if no column says. A game's table has no time limit to mark."""
    if "terminated" in columns:
        return columns.flags("terminated")
    found = other_ending_columns(columns)
    if not found:
        return None
    (header, flags), *others = found.items()
    if any((other != flags).any() for _, other in others) or re.search("terminal|absorbing|last", _words(header)):
        raise DrmgError(
            f"the column {header!r} may mark endings. Rename it to terminated if it is true where a transition ends "
            "the episode, or else remove it"
        )
    return flags


def refuse_unread_endings(columns: Columns, early: Flags, last_of_episode: Flags) -> None:
    """For a log with no terminated column. `early` marks the steps before the horizon's last."""
    stops = early & last_of_episode
    for header, flags in columns.other_flags().items():
        words = _words(header)
        if _CUT_SHORT.search(words):
            continue
        # Whatever its name, a column that is true just where episodes stop marks their ends.
        fits = stops.any() and not stops[early].all() and np.array_equal(flags[early], stops[early])
        if fits or (_ENDING.search(words) and flags[early].any()):
            raise DrmgError(
                f"the log's column {header!r} may mark endings, but only a column named terminated does. "
                "Rename it if the next state ends the episode there, or remove it if time merely ran out"
            )


def _words(header: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower().replace("is", " ", header.startswith("is"))
