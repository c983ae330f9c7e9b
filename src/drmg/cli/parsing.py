"""From the text of flags to the library's arguments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import drmg
from drmg.model.errors import DrmgError

if TYPE_CHECKING:
    from drmg.uncertainty.ball import Ball

_BALLS = {
    "--tv": "TV",
    "--kl": "KL",
    "--chi-square": "ChiSquare",
    "--contamination": "Contamination",
    "--fictitious-tv": "FictitiousTV",
}


def ball_from(
    tv: str | None,
    support: str | None,
    kl: str | None,
    chi_square: str | None,
    contamination: str | None,
    fictitious_tv: str | None,
) -> Ball:
    texts = zip(_BALLS, (tv, kl, chi_square, contamination, fictitious_tv), strict=True)
    chosen = {name: text for name, text in texts if text is not None}
    if len(chosen) > 1:
        raise DrmgError(f"choose one ball, not {' and '.join(chosen)}")
    if not chosen:
        raise DrmgError(f"choose a ball with one of {', '.join(_BALLS)}, such as --tv 0.1; --tv 0 is the ordinary game")
    ((name, text),) = chosen.items()
    if support is not None and name != "--tv":
        raise DrmgError(f"--support goes with --tv, not with {name}")
    if re.fullmatch(r"\d+,\d*[1-9]\d*", text.strip()):
        one, each = text.replace(",", "."), ",".join(map(str, numbers(name, text)))
        raise DrmgError(f"{name} {text} is ambiguous: write {one} for one radius, or {each} for one an agent")
    radii = numbers(name, text)
    ball: Ball = getattr(drmg, _BALLS[name])(radii if len(radii) > 1 else radii[0], **given(support=support))
    return ball


def numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise DrmgError(f"{name} takes numbers with commas between them, not {text!r}") from None


def range_from(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    low, *rest = numbers("--reward-range", text)
    if len(rest) != 1:
        raise DrmgError(f"--reward-range takes the lowest and the highest reward, such as -1,1, not {text!r}")
    return low, rest[0]


def actions_from(texts: Iterable[str] | None) -> dict[str, list[Any]] | None:
    """As in a table, labels are integers only if all are written plainly: 7 and -7, but not 007."""
    actions: dict[str, list[Any]] = {}
    for agent, listed in _pairs("--actions", texts).items():
        words = [word.strip() for word in listed.split(",")]
        plain = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) for word in words)
        actions[agent] = [int(word) if plain else word for word in words]
    return actions or None


def settings_from(texts: Iterable[str] | None) -> dict[str, Any]:
    """Values are read as JSON, or else as text. A dot nests: constants.c1=2 gives constants={"c1": 2}."""
    settings: dict[str, Any] = {}
    for name, text in _pairs("--set", texts).items():
        try:
            value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            value = text
        outer, _, inner = name.replace("-", "_").partition(".")
        if outer in settings and not (inner and isinstance(settings[outer], dict)):
            raise DrmgError(f"--set gives {outer} twice")
        settings[outer] = {**settings.get(outer, {}), inner: value} if inner else value
    return settings


def given(**values: Any) -> dict[str, Any]:
    """Only what the user set, so that the library's defaults apply to the rest."""
    return {name: value for name, value in values.items() if value is not None}


def _pairs(name: str, texts: Iterable[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value) or key in pairs:
            raise DrmgError(f"{name} takes name=value, with each name once, not {text!r}")
        pairs[key] = value
    return pairs


def workers_from(workers: int | None, scheduler: str | None) -> int | str | None:
    if workers is not None and scheduler is not None:
        raise DrmgError("give --workers for local processes or --scheduler for a cluster, not both")
    return workers if scheduler is None else scheduler
