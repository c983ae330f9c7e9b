"""The default generative learner: it spends samples where its certificate is widest, and stops at a target."""

from functools import partial

import numpy as np

from drmg.certificate.attribution import row_widths
from drmg.certificate.empirical_game import EmpiricalGame, certifiable
from drmg.certificate.facts import Facts
from drmg.certificate.statement import certificate_for
from drmg.kernels.arrays import Floats, Ints, ints
from drmg.model.errors import one_of
from drmg.training.course import Checkpoint, Course, Task
from drmg.training.history import proved_figures
from drmg.training.row_counts import RowCounts

# Each round adds this share to the samples.
_GROWTH = 0.1
# A row's width hardly falls over its first few draws.
_HEAD_START = 2.0
# Keeps every row in view: a better equilibrium may lie where this certificate needs nothing.
_EVEN_SHARE = 0.002
# Keeping some of the last aim damps the swings between deviations that take turns at being the widest.
_MEMORY = 0.5


def certified_generative(
    task: Task,
    *,
    allocation: str = "needs",
    confidence: float = 0.95,
    min_probability: float | None = None,
    fixed_rewards: bool = False,
    noisy_rewards: bool = False,
    stationary: bool | None = None,
) -> Course:
    """The confidence sets hold at all times, so choosing rows by the data and stopping early cost no validity."""
    aimed = one_of("allocation", allocation, ("needs", "equal")) == "needs"
    facts, ball = Facts(confidence, min_probability, None, fixed_rewards, noisy_rewards), certifiable(task.ball)
    drawn_rows = RowCounts(task.sampler, stationary=stationary, noisy=noisy_rewards)
    drawn_rows.take_equally(min(task.budget, drawn_rows.rows))
    strength = np.zeros(drawn_rows.rows)
    while True:
        empirical = EmpiricalGame(drawn_rows.problem, drawn_rows.counts, ball, task.equilibrium, facts)
        policy, _ = empirical.guess()
        bounds = empirical.bounds(policy)
        figures = proved_figures(policy.agents, bounds.gap, bounds.values)
        on_target = task.target_gap is not None and bounds.gap <= task.target_gap
        yield Checkpoint(policy, figures, 0, partial(certificate_for, empirical, policy, task.target_gap), on_target)
        spent = drawn_rows.counts.samples
        more = min(task.budget - spent, max(int(_GROWTH * spent), drawn_rows.rows // 2, 16))
        if on_target or more == 0:
            return
        if aimed:
            drawn = drawn_rows.visits + _HEAD_START
            wanted = row_widths(empirical, bounds) * drawn
            strength = _MEMORY * strength + (1 - _MEMORY) * (wanted / wanted.mean() if wanted.any() else 1.0)
            drawn_rows.take(_top_up(drawn, np.sqrt(strength + _EVEN_SHARE), more))
        else:
            drawn_rows.take_equally(more)


def _top_up(drawn: Floats, shares: Floats, more: int) -> Ints:
    """Whole amounts that sum to `more`, and bring `drawn` as near as they can to a multiple of `shares`.

    If each row adds strength / draws to the width, the sum is least with draws in proportion to √strength.
    """
    order = np.argsort(drawn / shares)
    level = ((more + np.cumsum(drawn[order])) / np.cumsum(shares[order])).min()
    ends = np.cumsum(np.maximum(level * shares - drawn, 0.0))
    return ints(np.diff(np.rint(ends * (more / ends[-1])), prepend=0.0))
