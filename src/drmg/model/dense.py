"""Sparse rows from dense arrays of transitions and rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drmg.kernels.arrays import Flags, Floats, Indices, Ints, floats, indices, starts_of
from drmg.model import limits
from drmg.model.errors import DrmgError
from drmg.model.layout import Label, Layout, check_size


def numeric_array(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise DrmgError(f"{name} must be a rectangular array") from None
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise DrmgError(f"{name} must be an array of real numbers, with at least one")
    return array


def rows_from_arrays(
    transitions: ArrayLike,
    rewards: ArrayLike,
    horizon: int | None,
    terminal: Sequence[Label],
    legal: Sequence[ArrayLike] | None,
    states: Sequence[Label] | None,
    agents: Sequence[str] | None,
    actions: Sequence[Sequence[Label]] | None,
) -> tuple[Layout, Ints, Indices, Floats, Floats]:
    moves, pay = _full_shapes(numeric_array("transitions", transitions), numeric_array("rewards", rewards))
    state_count, *action_counts = moves.shape[1:-1]
    layers = max(len(moves), pay.shape[1])
    if horizon is None and layers == 1:
        raise DrmgError("the game needs a horizon: the number of decisions in an episode")
    horizon = check_size(layers if horizon is None else horizon, state_count, len(pay))
    if {len(moves), pay.shape[1]} - {1, horizon}:
        raise DrmgError(f"the horizon is {horizon}, but the arrays hold {len(moves)} and {pay.shape[1]} steps")
    limits.refuse_past(limits.MOST_DENSE_ENTRIES * 4, moves.size, "the entries of transitions")

    state_labels = checked_labels("states", states, state_count)
    for name, given in (("actions", actions), ("legal", legal)):
        if given is not None and len(given) != len(pay):
            raise DrmgError(f"{name} must have one entry for each of the {len(pay)} agents")
    layout = Layout.from_masks(
        horizon=horizon,
        layers=layers,
        states=state_labels,
        agents=[str(name) for name in checked_labels("agents", agents, len(pay))],
        actions=[
            checked_labels("actions", None if actions is None else actions[k], n) for k, n in enumerate(action_counts)
        ],
        terminal=terminal_flags(state_labels, terminal),
        legal=None if legal is None else legal_masks(legal, state_count, action_counts),
    )
    for node in np.flatnonzero(~layout.present)[:1]:
        raise DrmgError(f"{layout.describe_node(node)} has no legal actions; list it under terminal=")

    nodes = np.repeat(np.arange(len(layout.options)), np.diff(layout.row_start))
    positions = layout.action_positions(nodes, np.arange(len(nodes)) - layout.row_start[nodes])
    state, layer = np.divmod(nodes, layers)
    row, next_state = np.nonzero((moves != 0)[(layer % len(moves), state, *positions.T)])
    limits.refuse_past(limits.MOST_TRANSITIONS, len(row), "the transitions")
    place = (state[row], *positions[row].T)
    probability = floats(moves[(layer[row] % len(moves), *place, next_state)])
    reward = np.moveaxis(pay, 0, -1)[(layer[row] % pay.shape[1], *place, next_state % pay.shape[-1])]
    starts = starts_of(np.bincount(row, minlength=len(nodes)))
    return layout, starts, indices(next_state), probability, floats(reward)


def _full_shapes(moves: NDArray[Any], pay: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """(steps, S, A1..Am, S) and (m, steps, S, A1..Am, S), with axes of length 1 where nothing changes."""
    given = f"transitions has shape {moves.shape} and rewards {pay.shape}"
    agents = pay.shape[0] if pay.ndim else 0
    if moves.ndim not in (agents + 2, agents + 3) or not agents + 2 <= pay.ndim <= agents + 4:
        raise DrmgError(
            f"{given}. For m agents, transitions must be (S, A1..Am, S) or (H, S, A1..Am, S), "
            "and rewards (m, S, A1..Am) or (m, H, S, A1..Am)"
        )
    moves = moves if moves.ndim == agents + 3 else moves[None]
    pay = pay[:, None] if pay.ndim == agents + 2 else pay
    pay = pay[..., None] if pay.ndim == agents + 3 else pay
    if moves.shape[1] != moves.shape[-1]:
        raise DrmgError(f"{given}: transitions has {moves.shape[1]} states but {moves.shape[-1]} next states")
    if pay.shape[2:-1] != moves.shape[1:-1] or pay.shape[-1] not in (1, moves.shape[-1]):
        raise DrmgError(f"{given}: the states and actions of rewards must be {moves.shape[1:-1]} too")
    return moves, pay


def checked_labels(name: str, labels: Sequence[Label] | None, count: int) -> Sequence[Label]:
    if labels is None:
        return range(count)
    try:
        listed = tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels)
        hash(listed)
    except TypeError:
        raise DrmgError(f"{name} must be a list of labels, such as text, integers or tuples") from None
    if len(listed) != count or len(set(listed)) != count:
        raise DrmgError(f"{name} must hold {count} different labels, not {len(set(listed))} in {len(listed)}")
    return listed


def terminal_flags(states: Sequence[Label], terminal: Sequence[Label]) -> Flags:
    if isinstance(terminal, str) or not np.iterable(terminal):
        raise DrmgError(f"terminal must be a list of states, such as [{terminal!r}]")
    listed = list(terminal)
    if any(isinstance(state, bool | np.bool_) for state in listed):
        raise DrmgError("terminal must list the terminal states, not be a mask of them")
    wanted = set(listed)
    for state in wanted.difference(states):
        raise DrmgError(f"terminal names {state!r}, which is not a state")
    return np.array([state in wanted for state in states])


def legal_masks(legal: Sequence[ArrayLike], states: int, action_counts: list[int]) -> list[Flags]:
    masks = [numeric_array("legal", mask).astype(bool) for mask in legal]
    for agent, (mask, count) in enumerate(zip(masks, action_counts, strict=True)):
        if mask.shape != (states, count):
            raise DrmgError(f"legal[{agent}] must have shape {(states, count)}, not {mask.shape}")
    return masks
