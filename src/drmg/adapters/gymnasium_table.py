"""The exact game in a Gymnasium environment's table: `P[state][action]` lists (probability, next, reward, done)."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from drmg.adapters.extras import optional
from drmg.kernels.arrays import Flags
from drmg.model import limits
from drmg.model.coded_game import game_from_codes
from drmg.model.errors import Argument, DrmgError
from drmg.model.game import MarkovGame, start_distribution
from drmg.model.layout import Layout

_HARMLESS_WRAPPERS = {
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}
MOST_TABLE_ROWS = 5_000_000
_TRIAL_STEPS = 500


def why_no_table(env: Any, own_start: bool) -> str | None:
    """Why the environment has no table that tells all about it, or None if it has one."""
    inner = env.unwrapped
    discrete = optional("gymnasium").spaces.Discrete
    spaces = inner.observation_space, inner.action_space
    if not isinstance(getattr(inner, "P", None), Mapping | list) or not all(isinstance(s, discrete) for s in spaces):
        return "it has no table"
    limits.refuse_past(MOST_TABLE_ROWS, int(spaces[0].n) * int(spaces[1].n), "the table's states × actions")
    while env is not inner:
        if type(env).__name__ not in _HARMLESS_WRAPPERS:
            return f"its table leaves out the wrapper {type(env).__name__}"
        env = env.env
    if getattr(inner, "fickle_passenger", False):
        return "its table leaves out the fickle passenger"
    return None if inner.render_mode == "human" else _first_surprise(inner, own_start)


def game_from_table(env: Any, horizon: int, initial: Any, **settings: Any) -> MarkovGame:
    """A state is terminal if episodes end there. Where they may also go on, the ending gets a new, last state."""
    from scipy.sparse import csgraph, csr_array

    first = int(env.observation_space.start)
    count = int(env.observation_space.n)
    lines = [
        (state, action, *outcome)
        for state, actions in _items(env.P)
        for action, outcomes in _items(actions)
        for outcome in _declared(outcomes, range(first, first + count))
    ]
    state, action, probability, following, reward, done = map(np.array, zip(*lines, strict=True))
    state = state - first
    following = following - first
    if min(state.min(), following.min()) < 0 or max(state.max(), following.max()) >= count:
        raise DrmgError(f"the table names a state outside the observation space, {env.observation_space}")
    own_start = getattr(env, "initial_state_distrib", None)
    if own_start is None and initial is None:
        raise DrmgError(
            "the environment has a table but no initial_state_distrib: give ", Argument("initial"), ", or live=True"
        )
    initial = np.asarray(own_start) if initial is None else initial

    done = done.astype(bool)
    possible = probability != 0
    ends = done & possible
    goes_on = ~done & possible
    # Any state may become the start later, or be reached by the worst case, so follow play from all that never end.
    starts = ~np.isin(np.arange(count), following[ends])
    starts[state[goes_on] if own_start is None else np.flatnonzero(own_start)] = True
    # A start that only loops and pays nothing is as good as terminal.
    active = np.isin(np.arange(count), state[possible & ((following != state) | (reward != 0))])
    starts |= active & _start_states(initial, first, count)
    moves = csr_array((np.ones(goes_on.sum()), (state[goes_on], following[goes_on])), shape=(count, count))
    terminal = np.isinf(csgraph.dijkstra(moves, indices=np.flatnonzero(starts), min_only=True))
    kept = ~terminal[state]
    added = int((ends & kept & ~terminal[following]).any())
    if added:
        following = np.where(done & ~terminal[following], count, following)
        initial = _padded(initial, count)
    actions, codes = np.unique(action, return_inverse=True)
    return game_from_codes(
        states=range(first, first + count + added),
        agents=["agent"],
        actions=[actions.tolist()],
        state=state[kept],
        action=[codes[kept]],
        next_state=following[kept],
        probability=probability[kept],
        reward=[reward[kept]],
        horizon=horizon,
        initial=initial,
        **settings,
    )


def _declared(outcomes: Any, states: range) -> list[Any]:
    """A row's outcomes. One of probability 0 says what the worst case would earn there, unless it is mere padding."""
    if all(chance == 0 for chance, *_ in outcomes):
        return []
    return [
        (chance, following, reward, done)
        for chance, following, reward, done in outcomes
        if chance != 0 or (states.start <= following < states.stop and math.isfinite(reward))
    ]


def _start_states(initial: Any, first: int, count: int) -> Flags:
    """(count,): where play may start. `initial` may also cover the state that is added for endings."""
    states = range(first, first + count + 1)
    frame = Layout.from_masks(horizon=1, states=states, agents=[""], actions=[[0]], terminal=np.zeros(count + 1, bool))
    return start_distribution(frame, _padded(initial, count))[:count] > 0


def _padded(initial: Any, count: int) -> Any:
    """A distribution over the table's states gets a 0 for the added one."""
    listed = isinstance(initial, list | tuple) or np.ndim(initial) == 1
    return [*initial, 0.0] if listed and len(initial) == count else initial


def _items(table: Any) -> Iterable[tuple[int, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _first_surprise(env: Any, own_start: bool) -> str | None:
    """Play a little, because a subclass may change `step` or `reset` and leave the table as it was."""
    rng = np.random.default_rng(0)
    done = True
    state = 0
    starts = getattr(env, "initial_state_distrib", None) if own_start else None
    for step in range(_TRIAL_STEPS):
        if done:
            state, _ = env.reset(seed=step)
            if starts is not None and not starts[state - env.observation_space.start] > 0:
                return f"it started in state {state}, against its initial_state_distrib"
        choices = list(_items(env.P[state]))
        action, listed = choices[rng.integers(len(choices))]
        following, reward, done, truncated, _ = env.step(action)
        if not any(
            chance > 0 and target == following and math.isclose(paid, reward, rel_tol=1e-6) and ends == done
            for chance, target, paid, ends in listed
        ):
            return f"action {action} in state {state} led to state {following} and paid {reward}, against its table"
        state = following
        done = done or truncated
    return None
