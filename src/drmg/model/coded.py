"""Columns of labels held as positions in a list, and the layout that such columns show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drmg.kernels.arrays import Indices, Ints, indices, ints, runs, starts_of
from drmg.model import limits
from drmg.model.errors import DrmgError, whole_number
from drmg.model.labels import Label, in_table_order
from drmg.model.layout import NO_HORIZON, Layout, check_size

# In a long column, this many entries often show every value already.
_GLANCE = 100_000


class Coded(NamedTuple):
    """A column of labels: entry k is `labels[codes[k]]`."""

    labels: Sequence[Label]
    codes: NDArray[Any]

    @classmethod
    def of(cls, column: Sequence[Label]) -> "Coded":
        labels = tuple(in_table_order(set(column)))
        positions = {label: position for position, label in enumerate(labels)}
        return cls(labels, indices([positions[label] for label in column]))


def layout_from_codes(
    state: Coded, agents: Sequence[str], actions: Sequence[Coded], horizon: int, step: NDArray[Any] | None
) -> tuple[Layout, Ints]:
    """The layout in which an action is legal where some entry takes it, and each entry's row in it."""
    horizon = check_size(horizon, len(state.labels), len(agents))
    lead = 0
    if step is not None and horizon == NO_HORIZON:  # a policy's first steps may differ, though no game's do
        lead = whole_number("the last step", step.max(), 0, limits.MOST_STEPS)
        step = None
    layers = 1 if step is None else horizon
    ranged = [("state", state), *(("action", own) for own in actions)]
    for name, (labels, codes) in ranged + ([] if step is None else [("step", Coded(range(horizon), step))]):
        if codes.shape != state.codes.shape or codes.ndim != 1 or not codes.size or codes.dtype.kind not in "iu":
            raise DrmgError(f"{name} must hold one whole number for each transition, and there must be some")
        if codes.min() < 0 or codes.max() >= len(labels):
            raise DrmgError(f"every {name} must be a position from 0 to {len(labels) - 1}")
    node = indices(state.codes if step is None else ints(state.codes) * layers + step)
    node_count = len(state.labels) * layers
    options = np.empty((node_count, len(agents)), np.int64)
    row = np.zeros(len(node), np.int64)
    legal = []
    for agent, (labels, codes) in enumerate(actions):
        keys = np.multiply(node, len(labels), dtype=np.int64)
        keys += indices(codes)
        pairs, place = distinct(keys, node_count * len(labels))
        del keys
        options[:, agent] = np.bincount(pairs // len(labels), minlength=node_count)
        legal.append(pairs % len(labels))
        place -= indices(starts_of(options[:, agent]))[node]
        row *= indices(options[:, agent])[node]
        row += place
    listed = np.empty(options.sum(), np.int32)
    first = starts_of(options)[:-1].reshape(options.shape)
    for agent, own in enumerate(legal):
        listed[runs(first[:, agent], options[:, agent])] = own
    terminal = options[:, 0].reshape(-1, layers).max(axis=1) == 0
    named = tuple(tuple(own.labels) for own in actions)
    # The layout refuses a vast number of joint actions, before anything has one entry for each.
    layout = Layout(horizon, layers, state.labels, tuple(agents), named, terminal, options, listed, lead=lead)
    row += indices(layout.row_start)[node]
    return layout, row


def distinct(keys: NDArray[Any], span: int) -> tuple[Ints, Indices]:
    """The sorted distinct values among keys in `range(span)`, and each key's position among them."""
    if span > 4 * len(keys):
        values, positions = np.unique(keys, return_inverse=True)
        return ints(values), indices(positions)
    seen = np.zeros(span, bool)
    seen[keys[:_GLANCE]] = True
    if seen.all():
        return np.arange(span), keys.astype(np.int32)
    seen[keys] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[keys]


def refuse_missing_rows(layout: Layout, row: Ints) -> None:
    # Of the first n + 1 rows, n entries must miss one, so no more need be looked at.
    seen = np.zeros(min(layout.row_count, len(row) + 1), bool)
    seen[row if len(seen) == layout.row_count else row[row < len(seen)]] = True
    if not seen.all():
        raise DrmgError(
            f"{layout.describe_row(int(seen.argmin()))} has no transitions. Each of these actions is taken in "
            "that state, so every combination of them needs some"
        )
