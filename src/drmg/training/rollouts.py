"""`drmg.play`: a log of a policy's episodes in a known game, a simulator or a live environment."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from drmg.equilibria.stage import CCE
from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import kernel
from drmg.model import limits
from drmg.model.environment import Environment, episode_length_of
from drmg.model.errors import Argument, DrmgError, whole_number
from drmg.model.frames import log_frame
from drmg.model.game import MarkovGame
from drmg.model.policy import Policy
from drmg.model.rows import Rows, node_at, pick
from drmg.model.simulator import Simulator
from drmg.model.support import Support
from drmg.planning.evaluation import policy_for
from drmg.planning.solution import known_game
from drmg.training.live_play import play_live

_STEPS_IN_A_CALL = 1_000_000


def play(
    game: MarkovGame | Simulator | Environment,
    policy: Policy | ArrayLike | None = None,
    *,
    episodes: int,
    seed: int = 0,
    episode_length: int | None = None,
) -> pd.DataFrame:
    """A log table of some episodes. `policy` is a Policy or a joint array; by default every agent plays at random.

    `game` may also be a simulator or a live environment. With one seed, a longer log begins with the shorter one, and
    each policy has luck of its own. With no horizon, episodes are cut after `episode_length` steps, which by default
    is 4 / (1 − discount), and at most 1,000.

    >>> import drmg
    >>> drmg.play(drmg.load_game("fishery"), episodes=3).episode.nunique()
    3
    """
    live = isinstance(game, Simulator | Environment)
    horizon = episode_length_of(
        (game if live else known_game(game)).horizon, getattr(game, "discount", 1.0), episode_length
    )
    if horizon == math.inf:
        raise DrmgError("a log must end, so give ", Argument("episode_length"), " as a number of steps")
    if isinstance(game, Simulator | Environment):
        return play_live(game, policy, whole_number("episodes", episodes, 1), whole_number("seed", seed), horizon)
    layout = game.without_unknown_rows().layout
    if layout.headcount.max() > 1:
        raise DrmgError("a log has one column an agent, so it cannot hold counts; use by_joint_action() first")
    limits.refuse_past(limits.MOST_TRANSITIONS, whole_number("episodes", episodes, 1) * horizon, "episodes × steps")
    limits.refuse_past_memory(episodes * horizon * (130 + 30 * len(layout.agents)), "the log")
    if game.initial[layout.terminal].any():
        raise DrmgError("the game can start in a terminal state, and a log has no way to show such an episode")
    played = Policy.uniform(layout) if policy is None else policy_for(layout, policy, CCE)
    support = played.support
    # A stream of its own, or a learner with the same seed would meet the same luck again.
    rng = np.random.default_rng([whole_number("seed", seed), 2, *([] if policy is None else [played._fingerprint()])])
    parts = []
    batch = max(1, _STEPS_IN_A_CALL // horizon)
    thresholds = np.cumsum(game.initial)
    for first in range(0, int(episodes), batch):
        uniforms = rng.random((min(batch, int(episodes) - first), 1 + 2 * horizon))
        starts = np.searchsorted(thresholds / thresholds[-1], uniforms[:, 0], side="right")
        record = np.empty((5, len(starts) * horizon), np.int64)
        steps = _play(layout.layers, layout.row_start, game.rows, support, starts, uniforms, record)
        record[0, :steps] += first
        parts.append(record[:, :steps])
    episode, step, state, choice, outcome = np.hstack(parts)
    return log_frame(layout, episode, step, state, choice, game.next_state[outcome], game.reward[outcome])


@kernel
def _play(
    layers: int, row_start: Ints, rows: Rows, support: Support, starts: Ints, uniforms: Floats, record: Ints
) -> int:
    """Write each step's episode, step, state, choice and outcome in a column of `record`. Returns how many."""
    steps = 0
    for episode, state in enumerate(starts):
        for step in range(uniforms.shape[1] // 2):
            held = min(step, len(support.size) - 1)
            first = support.first[held, state]
            size = support.size[held, state]
            if size == 0:
                break
            choice = support.choice[pick(support.probability, first, first + size, uniforms[episode, 1 + 2 * step])]
            row = row_start[node_at(layers, step, state)] + choice
            outcome = pick(rows.weight, rows.start[row], rows.stop[row], uniforms[episode, 2 + 2 * step])
            record[0, steps] = episode
            record[1, steps] = step
            record[2, steps] = state
            record[3, steps] = choice
            record[4, steps] = outcome
            state = rows.next_state[outcome]
            steps = steps + 1
    return steps
