"""From the ball flags to a ball."""

from __future__ import annotations

import inspect
import re
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import drmg
from drmg.cli.parsing import given, numbers, pairs, settings_from
from drmg.cli.wording import flag_name
from drmg.model.errors import DrmgError
from drmg.model.user_code import user_object

if TYPE_CHECKING:
    from drmg.uncertainty.ball import Ball

_BUILT_IN = {
    "tv": "TV",
    "kl": "KL",
    "chi_square": "ChiSquare",
    "contamination": "Contamination",
    "fictitious_tv": "FictitiousTV",
}


def ball_from(support: str | None, radius: str | None, changes: list[str] | None, **texts: str | None) -> Ball:
    """`texts` holds each flag that chooses a ball: a built-in ball's radius, or the name of the user's own `ball`."""
    chosen = given(**texts)
    if len(chosen) > 1:
        raise DrmgError(f"choose one ball, not {' and '.join(map(flag_name, chosen))}")
    if not chosen:
        offered = ", ".join(map(flag_name, texts))
        raise DrmgError(f"choose a ball with one of {offered}, such as --tv 0.1; --tv 0 is the ordinary game")
    ((name, text),) = chosen.items()
    flag = flag_name(name)
    if support is not None and name != "tv":
        raise DrmgError(f"--support goes with --tv, not with {flag}")
    if name == "ball":
        # What the user's module prints must stay out of the result.
        with redirect_stdout(sys.stderr):
            return _own_ball(text, radius, settings_from("--ball-set", changes))
    if radius is not None or changes:
        raise DrmgError(f"--radius and --ball-set go with --ball, not with {flag}")
    ball: Ball = getattr(drmg, _BUILT_IN[name])(_radius_from(flag, text), **given(support=support))
    return ball


def _own_ball(text: str, radius: str | None, settings: dict[str, Any]) -> Ball:
    if ":" not in text:
        raise DrmgError(f"--ball takes module:Name, not {text!r}; a built-in ball has its own flag, such as --tv 0.1")
    if radius is None:
        raise DrmgError("--ball needs --radius")
    size = _radius_from("--radius", radius)
    kind = user_object(text, "ball")
    if not (isinstance(kind, type) and issubclass(kind, drmg.Ball)):
        raise DrmgError(f"--ball must name a subclass of drmg.Ball, and {text} is not one")
    try:
        inspect.signature(kind).bind(size, **settings)
    except TypeError as error:
        raise DrmgError(f"--ball-set does not fit {text}: {error}") from None
    ball: Ball = kind(size, **settings)
    if not hasattr(ball, "radius"):
        raise DrmgError(f"{kind.__name__}.__init__ must call super().__init__(radius)")
    return ball


def _radius_from(flag: str, text: str) -> float | list[float] | dict[str, float]:
    if "=" in text:
        return {agent: numbers(flag, each)[0] for agent, each in pairs(flag, text.split(",")).items()}
    radii = numbers(flag, text)
    if re.fullmatch(r"\d+,\d*[1-9]\d*", text.strip()):
        one = text.replace(",", ".")
        each = ",".join(map(str, radii))
        raise DrmgError(f"{flag} {text} is ambiguous: write {one} for one radius, or {each} for one an agent")
    return radii if len(radii) > 1 else radii[0]
