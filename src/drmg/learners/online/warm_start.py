"""Count a log's steps as if an online learner had played them."""

import zlib

import numpy as np

from drmg.estimation.atlas import GrowingAtlas
from drmg.kernels.arrays import Floats, Ints, floats, indices
from drmg.learners.offline.logged import Table, as_frame, count_starts, tested_counts
from drmg.learners.online.learner import OnlineLearner
from drmg.model.columns import naming_source
from drmg.model.environment import Briefing
from drmg.model.errors import DrmgError
from drmg.model.layout import Layout
from drmg.model.log_layout import layout_of, menus_of, positions_in, rows_in
from drmg.model.log_table import Log, log_from_table
from drmg.model.matching import agent_order

# A table may round known rewards by this share of their size.
_ROUNDING = 1e-6


def add_log(learner: OnlineLearner, table: Table, reward_range: Floats) -> None:
    """Nothing is counted unless the whole log passes its checks."""
    atlas, noisy = learner.atlas, len(learner.counts.tally.squares) > 0
    with naming_source(frame := as_frame(table)):
        log = log_from_table(frame, atlas.horizon)
        log = log.of_agents(agent_order(atlas.agents, log.agents))
        if isinstance(atlas, GrowingAtlas):
            log.check_rewards(reward_range)
            if "terminated" not in log.columns:
                for entry in np.flatnonzero(~np.isin(log.next_state, log.state))[:1]:
                    log.refuse(
                        entry, "nobody acts in this next state; add a terminated column to say if it is an ending"
                    )
            # Tested in a layout of its own, so that a refused log leaves no states behind.
            own = layout_of(log, menus_of(log, atlas.actions), stationary=atlas.layers == 1)
            row = rows_in(own, log, log.state, log.actions)
            tested_counts(Briefing(own, 1.0, reward_range), log, row, log.next_state, log.rewards, noisy=noisy)
            position, rewards = atlas.place_logged(log.states, log.terminal), log.rewards
            row = rows_in(atlas.layout, log, position[log.state], log.actions)
        else:
            position = _known_states(atlas.layout, log)
            row = rows_in(atlas.layout, log, position[log.state], log.actions)
            rewards = _checked_rewards(log, row, learner.briefing().rewards, reward_range)
            tested_counts(learner.briefing(), log, row, position[log.next_state], rewards, noisy=noisy)
    learner.counts.add(row, indices(position)[log.next_state], rewards)
    if learner.starts is not None:
        count_starts(learner.starts, position[log.state[log.step == 0]])
    # The log may itself come from a run that started from a log, so its length alone says too little.
    learner.stream_offset += (
        log.episodes + zlib.crc32(floats(np.column_stack([row, position[log.next_state], rewards])).data) // 4
    )
    learner.next_review = min(learner.next_review, learner.episodes)


def _known_states(layout: Layout, log: Log) -> Ints:
    if layout.headcount.max() > 1:
        raise DrmgError("a game over counts of actions cannot be matched with a log")
    position = positions_in(layout.states, log.states)
    for wrong, problem in (
        (position < 0, "is not a state of the game"),
        (log.terminal & ~layout.terminal[position], "ends an episode here, but is not terminal in the game"),
    ):
        for state in np.flatnonzero(wrong)[:1]:
            log.refuse(((log.state == state) | (log.next_state == state)).argmax(), f"{log.states[state]!r} {problem}")
    if not layout.present.all():
        arrival = layout.nodes(np.minimum(log.step + 1, log.horizon - 1), position[log.next_state])
        for entry in np.flatnonzero(~layout.present[arrival] & (log.step + 1 < log.horizon))[:1]:
            log.refuse(entry, f"the game has no {layout.describe_node(arrival[entry])}")
    return position


def _checked_rewards(log: Log, row: Ints, known: Floats | None, reward_range: Floats) -> Floats:
    if known is None:
        log.check_rewards(reward_range)
        return log.rewards
    rewards = known[row]
    for entry, _ in np.argwhere(np.abs(log.rewards - rewards) > _ROUNDING * np.abs(reward_range).max(axis=0))[:1]:
        log.refuse(entry, f"the rewards are {log.rewards[entry].tolist()}, but the game says {rewards[entry].tolist()}")
    return rewards
