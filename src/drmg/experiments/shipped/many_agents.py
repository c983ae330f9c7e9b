"""Samples, time and memory against the number of agents, for three ways to learn one congestion game."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drmg.equilibria.stage import CCE
from drmg.experiments.reproducing import Reproduction, Setting
from drmg.games.congestion import congestion
from drmg.kernels.arrays import Floats, Ints
from drmg.model.count_game import CountGame
from drmg.model.game import MarkovGame
from drmg.model.problem import Problem
from drmg.model.simulator import Simulator
from drmg.planning.backward import Plan
from drmg.planning.bellman import BellmanOperator, backward_induction, new_decision
from drmg.planning.evaluation import RULES, evaluate
from drmg.plots.studies import draw, mark_values
from drmg.plots.style import new_figure, tidy
from drmg.training.learning import learn, learn_generative
from drmg.training.run import Run
from drmg.uncertainty.contamination import Contamination

# The one ball that all three take, and the gap to reach, as a share of the range of returns.
RADIUS = 0.1
TARGET = 0.02
_MOST_SAMPLES = 20_000_000
_MEASURES = {"samples": "Samples", "seconds": "Time", "megabytes": "Peak memory while learning"}


# A run to time, and its exact gap.
Trial = tuple[Callable[[], Run], float]


class _Way(NamedTuple):
    agents: tuple[int, ...]
    stops_on: str
    trial: Callable[[CountGame, float], Trial]  # from the game and the target


def _certified(game: MarkovGame, target: float) -> Trial:
    ball = Contamination(RADIUS)
    job = partial(learn, game, ball, target_gap=target, judge=False)
    return job, evaluate(game, job().policy, ball).gap


def _by_doubling(game: CountGame, target: float) -> Trial:
    simulator = simulator_of(game)
    ball = Contamination(RADIUS)
    samples = len(game.individuals) * 50
    while True:
        job = partial(learn_generative, simulator, ball, samples=samples, algorithm="q-ftrl", fixed_rewards=True)
        gap = mixture_gap(game, job().policy, RADIUS)
        samples *= 2
        if gap <= target or samples > _MOST_SAMPLES:
            return job, gap


WAYS = {
    "by counts": _Way((3, 5, 7, 15, 30, 60), "certified", _certified),
    "by joint action": _Way((3, 5, 7), "certified", lambda game, target: _certified(game.by_joint_action(), target)),
    "q-ftrl": _Way((3, 5, 7, 15, 30), "exact gap", _by_doubling),
}


def many_agents(setting: Setting) -> Reproduction:
    jobs = [(way, agents) for way in WAYS for agents in WAYS[way].agents]
    lines = []
    for way, agents in jobs:
        lines.append({"learner": way, "agents": agents, **_measured(way, congestion(agents, levels=1, horizon=4))})
        if setting.progress is not None:
            setting.progress(len(lines), len(jobs), {})
    data = pd.DataFrame(lines)
    missed = data[data["gap"] > data["target"]]
    figure, panels = new_figure(3)
    figure.suptitle(f"Reaching a gap of {TARGET:.0%} of the range of returns, in a congestion game with 3 roads")
    for axes, (measure, title) in zip(panels, _MEASURES.items(), strict=True):
        for number, (learner, own) in enumerate(data.groupby("learner", sort=False)):
            label = f"{learner} ({WAYS[str(learner)].stops_on})"
            draw(axes, pd.DataFrame({"mean": own.set_index("agents")[measure]}), number, label)
        if len(missed):
            axes.plot(missed["agents"], missed[measure], "kx", markersize=10, label="missed the target")
        axes.set(xscale="log", yscale="log")
        axes.set_ylim(top=data[measure].max() * (30 if measure == "seconds" else 2))
        mark_values(axes, WAYS["by counts"].agents)
        tidy(axes, "agents", measure, title, legend=measure == "seconds")
    last = data.groupby("learner", sort=False).last().to_dict("index")
    findings = [
        f"{way}: {line['agents']} agents took {line['samples']:,} samples, {line['seconds']:.2g} s and "
        f"{line['megabytes']:.1f} MB, and ended with an exact gap of {line['gap']:.3f}."
        for way, line in last.items()
    ]
    findings.append(
        f"Of {len(data)} runs, {len(missed)} ended above the target. The certified learners "
        "know the rewards, play episodes and stop on their own proof. q-ftrl draws from any state, learns the rewards "
        "too and proves nothing, so its budget is doubled until its exact gap meets the target."
    )
    return Reproduction(figure, data, findings, {str(way): line for way, line in last.items()})


def _measured(way: str, game: CountGame) -> dict[str, Any]:
    target = TARGET * Problem.of_game(game).return_range
    job, gap = WAYS[way].trial(game, target)
    # The same run twice more: the first has loaded the kernels, and tracing memory would slow the timed one.
    began = time.process_time()
    run = job()
    seconds = time.process_time() - began
    tracemalloc.start()
    try:
        job()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return {"samples": run.samples, "seconds": seconds, "megabytes": peak / 1e6, "gap": gap, "target": target}


def _dense(game: CountGame) -> tuple[Floats, Floats]:
    """Transitions (S, rows, S) and rewards (S, rows, actions)."""
    states = len(game.states)
    rows = game.layout.row_count
    moves = np.zeros((rows, states))
    moves[np.repeat(np.arange(rows), np.diff(game.outcome_start)), game.next_state] = game.probability
    return moves.reshape(states, -1, states), game.reward[game.outcome_start[:-1]].reshape(states, rows // states, -1)


def simulator_of(game: CountGame) -> Simulator:
    """The game as q-ftrl sees it: individual agents, with no word of the counts."""
    moves, rewards = _dense(game)
    (actions,) = game.actions
    thresholds = moves.cumsum(axis=2)[:, :, :-1]

    def step(states: Ints, joint: Ints, rng: np.random.Generator) -> tuple[Ints, Floats]:
        rows = game.layout.row_of(np.stack([(joint == place).sum(axis=1) for place in range(len(actions))], axis=1))
        following = (thresholds[states, rows] <= rng.random((len(states), 1))).sum(axis=1)
        return following, rewards[states[:, None], rows[:, None], joint]

    menus = dict.fromkeys(game.individuals, actions)
    span = (rewards.min(), rewards.max())
    return Simulator(step, states=game.states, actions=menus, horizon=game.horizon, reward_range=span)


def mixture_gap(game: CountGame, policy: Any, radius: float) -> float:
    """The exact CCE gap of q-ftrl's policy under contamination, for 3 actions and more agents than a table holds."""
    values, deviations = np.split(
        game.initial @ backward_induction(_MixtureOperator(game, policy, radius)).values[0], 2
    )
    return max(0.0, float((deviations - values).max()))


class _MixtureOperator(BellmanOperator):
    """Two tracks, with a column for every single agent: the policy's values, and the best deviations'.

    An agent's payoff depends only on its action and the others' counts. Within a component they play independently,
    so the counts' distribution is a product of polynomials, which a Fourier transform multiplies out.
    """

    def __init__(self, game: CountGame, policy: Any, radius: float) -> None:
        super().__init__(game.layout, new_decision(CCE, RULES))
        self._mixture = policy
        self._radius = radius
        self._agents = len(game.individuals)
        self._moves, self._rewards = _dense(game)
        self._counts = game.layout.counts

    def new_plan(self) -> Plan:
        plan = super().new_plan()
        return plan._replace(values=np.zeros((*plan.values.shape[:2], 2 * self._agents)))

    def apply(self, plan: Plan, first: int, stop: int) -> None:
        for step in reversed(range(first, stop)):
            joint = self._own_and_others(step)
            obeying, deviating = map(self._payoffs, np.hsplit(plan.values[step + 1], 2))
            values = np.einsum("siaxy,siaxy->si", joint, obeying)
            deviations = np.einsum("siaxy,sibxy->sib", joint, deviating, optimize=True).max(axis=2)
            plan.values[step] = np.hstack([values, deviations])

    def _payoffs(self, ahead: Floats) -> Floats:
        """(S, agents, own action, others on the second, others on the third)."""
        action, row = np.nonzero(self._counts.T)
        second, third = (self._counts[row] - np.eye(3, dtype=int)[action])[:, 1:].T
        table = np.zeros((len(ahead), self._agents, 3, self._agents, self._agents))
        later = (1 - self._radius) * self._moves[:, row] @ ahead + self._radius * ahead.min(axis=0)
        table[:, :, action, second, third] = self._rewards[:, None, row, action] + later.swapaxes(1, 2)
        return table

    def _own_and_others(self, step: int) -> Floats:
        """The probability of each entry of `_payoffs`."""
        agents = self._agents
        roots = np.exp(-2j * np.pi * np.arange(agents) / agents)
        powers = np.stack(np.broadcast_arrays(1, roots[:, None], roots[: agents // 2 + 1]))
        spectrum = np.zeros((len(self._moves), agents, 3, *powers.shape[1:]), complex)
        for weight, own in zip(self._mixture.weights, self._mixture.play[step], strict=True):
            each = np.tensordot(own, powers, 1)
            rest = np.ones_like(each)
            rest[:, 1:] = each[:, :-1].cumprod(axis=1)
            rest[:, :-1] *= each[:, :0:-1].cumprod(axis=1)[:, ::-1]
            spectrum += weight * own[..., None, None] * rest[:, :, None]
        return np.fft.irfft2(spectrum, (agents, agents))
