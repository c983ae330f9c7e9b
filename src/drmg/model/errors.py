"""Errors, and the checks of plain arguments that raise them."""

import math
from collections.abc import Iterable
from numbers import Integral, Real


class DrmgError(ValueError):
    """Bad input. The message names the cause and the place."""


class DrmgWarning(UserWarning):
    """A result rests on a guess about the input. The message says which, and how to settle it."""


class TooLargeError(DrmgError):
    """The input is past a stated limit."""


class UnknownStateError(DrmgError):
    """A policy or game was asked about a state that it does not hold."""


class ContradictionError(DrmgError):
    """The data contradict a declared fact or an assumption. `run` holds what was collected, where there is one."""

    run: object = None


class SolverError(DrmgError):
    """No method gave a stage equilibrium that passed the check."""


def whole_number(name: str, value: object, least: int = 0, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value in (math.inf, -math.inf) or value % 1 != 0:
        raise DrmgError(f"{name} must be a whole number, not {value!r}")
    number = int(value) if isinstance(value, Integral) else int(float(value))
    if number < least:
        raise DrmgError(f"{name} must be at least {least}, not {number}")
    if number > most:
        raise TooLargeError(f"{name} must be at most {most:,}, not {number:,}")
    return number


def step_to_act(step: object, horizon: int) -> int:
    if (number := whole_number("step", step)) >= horizon:
        raise DrmgError(f"step {number} is past the policy's last, {horizon - 1}: steps count from 0")
    return number


def real_number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not _fits(value):
        raise DrmgError(f"{name} must be a finite number, not {value!r}")
    if not least <= float(value) <= most:
        bounds = f"at least {least:g}" if most == math.inf else f"between {least:g} and {most:g}"
        raise DrmgError(f"{name} must be {bounds}, not {float(value):g}")
    return float(value)


def one_of(name: str, value: object, choices: Iterable[str]) -> str:
    """The choice that `value` names, in any letter case."""
    choices = list(choices)
    if not isinstance(value, str) or value.lower() not in choices:
        raise DrmgError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value.lower()


def _fits(value: Real) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # an integer too large for a float
        return False


def flag(name: str, value: object) -> bool:
    if isinstance(value, Iterable) or value not in (True, False):
        raise DrmgError(f"{name} must be true or false, not {value!r}")
    return bool(value)
