"""Whether a candidate should replace the present policy, by their worth in the games that the data leave plausible."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drmg.calibration.calibrating import Calibration
from drmg.certificate.intervals import Interval
from drmg.kernels.arrays import Floats, floats
from drmg.model.environment import usual_length
from drmg.model.game import MarkovGame
from drmg.model.policy import TabularPolicy
from drmg.planning.bellman import backward_induction, new_decision, notion_of
from drmg.planning.evaluation import RULES
from drmg.planning.solution import at_start, operator_for, rough_solution
from drmg.uncertainty.kl import KL

CHANGE = "change"
KEEP = "keep"
NOT_ENOUGH_DATA = "not enough data"

# With fewer episodes, the estimates would rest on the prior, and not on the log.
FEWEST_EPISODES = 20
# A difference matters if it is this share of the agents' values.
MATERIAL = 0.02
# A verdict must be right in this share of the plausible games.
_LIKELY = 0.9
# The plausible games drawn: fewer where each has many outcomes × steps.
_GAMES = 80
_FEWEST_GAMES = 40
_MOST_WORK = 40_000_000


class Decision(NamedTuple):
    """Each interval has an entry for each agent, and a last one for their total."""

    verdict: str
    present: Interval
    candidate: Interval
    gain: Interval
    chance: float  # that the total gain is above 0
    gaps: Floats  # (2,): the present policy's and the candidate's, in the corrected model
    most_to_gain: float  # in total, by the equilibrium of any likely game
    material: float  # the least difference that matters


def decide(fit: Calibration, present: TabularPolicy, candidate: TabularPolicy, equilibrium: str) -> Decision:
    game = fit.game
    policies = present, candidate
    likeliest = np.array([_values(game, equilibrium, policy, RULES) for policy in policies])
    # Values near 0 give way to the rewards' own size.
    material = MATERIAL * max(float(np.abs(likeliest[:, 0]).sum(axis=1).max()), np.abs(fit.model.reward).mean() / 10)
    gaps = _gaps(likeliest)
    rules = RULES if gaps[0] > material else RULES[:1]

    judged = [likeliest[:, : len(rules)]]
    best = [rough_solution(game, KL(0), equilibrium).values.sum()]
    rng = np.random.default_rng(1)
    work = len(game.probability) * usual_length(game.horizon, game.discount) // game.layout.layers
    for _ in range(np.clip(_MOST_WORK // work, _FEWEST_GAMES, _GAMES)):
        # That the tilt reaches an action never taken is only assumed, so half of these games doubt it.
        reach = float(np.clip(rng.uniform(-1, 3), 0, 1))
        world = fit.correction.plausible_game(game.initial, rng, reach)
        judged.append(np.array([_values(world, equilibrium, policy, rules) for policy in policies]))
        best.append(rough_solution(world, KL(0), equilibrium).values.sum())

    values = floats(judged)[:, :, 0]
    old, new = np.concatenate([values, values.sum(axis=2, keepdims=True)], axis=2).swapaxes(0, 1)
    gain = _interval(new - old, fit.confidence)
    steadier = _interval(-np.diff(_gaps(floats(judged))), fit.confidence).low[0]
    most_to_gain = float(np.quantile(best - old[:, -1], _LIKELY))
    chance = float(np.mean(new[:, -1] > old[:, -1]))
    if fit.episodes < FEWEST_EPISODES:
        verdict = NOT_ENOUGH_DATA
    elif chance >= _LIKELY and gain.values[-1] > material / 2:
        verdict = CHANGE
    elif steadier > material and gain.low[-1] >= -material:
        verdict = CHANGE  # rivals' total may not move at all, but an agent would leave the present policy
    else:
        verdict = KEEP if most_to_gain <= material or gain.high[-1] < -material else NOT_ENOUGH_DATA
    both = [_interval(each, fit.confidence) for each in (old, new)]
    return Decision(verdict, both[0], both[1], gain, chance, gaps, max(most_to_gain, 0.0), material)


def _values(game: MarkovGame, equilibrium: str, policy: TabularPolicy, rules: Sequence[int]) -> Floats:
    """(rules, agents): for following a policy and for deviating from it."""
    decision = new_decision(notion_of(equilibrium, game.layout), rules)
    plan = backward_induction(operator_for(game, KL(0), decision, policy))
    return at_start(game.initial, plan.values).reshape(len(rules), -1)


def _gaps(judged: Floats) -> Floats:
    """From (..., rules, agents)."""
    return floats((judged[..., -1, :] - judged[..., 0, :]).max(axis=-1).clip(min=0))


def _interval(figures: Floats, confidence: float) -> Interval:
    """From (games, entries)."""
    tail = (1 - confidence) / 2
    # With this rule, one more draw falls outside as often as it should.
    low, high = np.quantile(figures, [tail, 1 - tail], axis=0, method="weibull")
    mean = figures.mean(axis=0)
    return Interval(mean, np.minimum(low, mean), np.maximum(high, mean))
