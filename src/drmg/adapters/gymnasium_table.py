"""The exact game in a Gymnasium environment's table: `P[state][action]` lists (probability, next, reward, done)."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from drmg.adapters.extras import optional
from drmg.model import limits
from drmg.model.coded import game_from_codes
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame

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
    inner, discrete = env.unwrapped, optional("gymnasium").spaces.Discrete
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

    lines = [
        (state, action, *outcome)
        for state, actions in _items(env.P)
        for action, outcomes in _items(actions)
        for outcome in outcomes
        if outcome[0] != 0
    ]
    state, action, probability, following, reward, done = map(np.array, zip(*lines, strict=True))
    first, count, done = int(env.observation_space.start), int(env.observation_space.n), done.astype(bool)
    state, following = state - first, following - first
    if min(state.min(), following.min()) < 0 or max(state.max(), following.max()) >= count:
        raise DrmgError(f"the table names a state outside the observation space, {env.observation_space}")
    own_start = getattr(env, "initial_state_distrib", None)
    if own_start is None and initial is None:
        raise DrmgError("the environment has a table but no initial_state_distrib: give initial=, or live=True")

    going_on = csr_array((np.ones((~done).sum()), (state[~done], following[~done])), shape=(count, count))
    if own_start is None:
        played = np.isin(np.arange(count), following[~done & (state != following)]) | (going_on.sum(axis=1) > 0)
    else:
        played = np.isfinite(csgraph.dijkstra(going_on, indices=np.flatnonzero(own_start), min_only=True))
    terminal = np.isin(np.arange(count), following[done]) & ~played
    kept = ~terminal[state]
    following = np.where(done & ~terminal[following], count, following)
    added = int((following[kept] == count).any())
    initial = np.asarray(own_start) if initial is None else initial
    if isinstance(initial, list | np.ndarray) and np.shape(initial) == (count,):
        initial = np.pad(initial, (0, added))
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


def _items(table: Any) -> Iterable[tuple[int, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _first_surprise(env: Any, own_start: bool) -> str | None:
    """Play a little, because a subclass may change `step` or `reset` and leave the table as it was."""
    rng, done, state = np.random.default_rng(0), True, 0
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
        state, done = following, done or truncated
    return None
