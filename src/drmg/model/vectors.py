"""States as vectors of numbers, and joint actions as numbers, for learners that generalise between states."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, is_dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from drmg.kernels.arrays import Flags, Floats, Ints
from drmg.model.errors import DrmgError
from drmg.model.labels import Label, LabelIndex

MOST_JOINT_ACTIONS = 4096
STATES_TO_TELL = 300
# States are continuous if this share of them hold fractions, and as many differ. The rest may sit at a bound.
_MOST = 0.9
# Digits in a name, as in agent_0, are no number.
_NUMBER = re.compile(r"(?<![\w.])(?:[-+]?\d+\.?\d*(?:e[-+]?\d+)?|True|False)(?![\w=])")


def numbers_in(state: Any) -> list[float]:
    """Every number in a state, in order: through arrays, tuples, dataclasses, dictionaries by key, and text."""
    if isinstance(state, np.ndarray | np.generic) and state.dtype.kind in "biuf":
        return list(state.ravel().tolist())
    if isinstance(state, int | float):
        return [state]
    if isinstance(state, str) and state.startswith(("{'", '{"')):
        # A dictionary written to a file keeps the order in which it was built, and its numbers must go by key.
        with suppress(ValueError, SyntaxError):
            state = ast.literal_eval(state)
    if isinstance(state, str):
        return [float({"True": 1, "False": 0}.get(word, word)) for word in _NUMBER.findall(state)]
    if isinstance(state, Mapping):
        state = [state[key] for key in sorted(state, key=lambda key: f"{key}=")]
    elif is_dataclass(state) and not isinstance(state, type):
        state = astuple(state)
    if not isinstance(state, tuple | list):
        raise DrmgError(f"a network needs states made of numbers, and this one holds {state!r}")
    if all(type(part) is float for part in state):
        return list(state)
    if word := next((part for part in state if isinstance(part, str) and not _NUMBER.search(part)), None):
        raise DrmgError(f"a network needs states made of numbers, and {state!r} holds {word!r}; give it a number")
    return [number for part in state for number in numbers_in(part)]


def vectors_of(states: Sequence[Any], size: int | None = None) -> Floats:
    """(states, size). By default the first state sets the size."""
    lists = [numbers_in(state) for state in states]
    size = len(lists[0]) if size is None else size
    for state, numbers in zip(states, lists, strict=True):
        if not numbers or len(numbers) != size or not math.isfinite(sum(numbers)):
            wanted = f"{size} finite numbers" if size else "numbers, such as a tuple of coordinates"
            raise DrmgError(f"a network needs every state to be {wanted}, not {state!r:.200}")
    return np.array(lists, np.float64).reshape(len(lists), size)


def are_continuous(states: Sequence[Label]) -> bool:
    """Of the states that some steps led to."""
    if len(states) < STATES_TO_TELL or len(set(states)) < _MOST * len(states):
        return False
    try:
        return bool(np.mean([any(number % 1 for number in numbers_in(state)) for state in states]) >= _MOST)
    except DrmgError:
        return False


class JointActions:
    """Numbers for all joint actions, with the last agent's action changing fastest.

    A *mask* has a flag for each of the first agent's actions, then for each of the second's, and so on.
    """

    def __init__(self, actions: Sequence[Sequence[Label]]) -> None:
        self.actions = tuple(map(tuple, actions))
        self.options = tuple(map(len, self.actions))
        self.count = math.prod(self.options)
        if self.count > MOST_JOINT_ACTIONS:
            raise DrmgError(
                f"a network has outputs for at most {MOST_JOINT_ACTIONS:,} joint actions, not {self.count:,}"
            )
        self.starts = np.cumsum([0, *self.options])
        self.places: Ints = np.indices(self.options).reshape(len(self.options), -1).T  # (joint actions, agents)
        self.labels = [tuple(own[k] for own, k in zip(self.actions, places, strict=True)) for places in self.places]
        # (mask, joint actions): 1 where the joint action has that part
        self.parts = np.zeros((self.starts[-1], self.count), np.float32)
        self.parts[self.places + self.starts[:-1], np.arange(self.count)[:, None]] = 1.0
        self._mask = lru_cache(maxsize=4096)(self._new_mask)

    def mask(self, legal: Sequence[Sequence[Label]] | None) -> Flags:
        return self._mask(None if legal is None else tuple(map(tuple, legal)))

    def numbers(self, places: Ints) -> Ints:
        """(n,), from each agent's position among its actions (n, agents)."""
        return np.asarray(np.ravel_multi_index(tuple(places.T), self.options))

    def allowed(self, masks: Flags) -> Flags:
        """(n, joint actions), from masks (n, actions)."""
        return np.asarray(masks.astype(np.float32) @ self.parts == len(self.options))

    def _new_mask(self, legal: tuple[tuple[Label, ...], ...] | None) -> Flags:
        mask = np.full(self.starts[-1], legal is None)
        if legal is not None and (len(legal) != len(self.actions) or not all(legal)):
            raise DrmgError(f"legal must list some actions for each of the {len(self.actions)} agents, not {legal!r}")
        for first, own, listed in zip(self.starts, self.actions, legal or (), strict=False):
            places = np.array([LabelIndex(own).find(action) for action in listed])
            if places.min() < 0:
                raise DrmgError(f"the legal actions {listed!r} are not all among {own!r}")
            mask[first + places] = True
        return mask

    def __reduce__(self) -> tuple[Any, ...]:
        return JointActions, (self.actions,)


def drawn_from(chances: Floats | Flags, rng: np.random.Generator) -> Ints:
    """One column for each line."""
    totals = chances.cumsum(axis=1)
    return np.asarray((totals <= rng.random((len(chances), 1)) * totals[:, -1:]).sum(axis=1))
