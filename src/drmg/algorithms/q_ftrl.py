"""Robust Q-FTRL (Jiao and Li; Shi et al.): each agent follows the regularised leader over its own actions.

Steps are learned last first. A *cell* is one agent, state and own action, and each round draws from every cell.
"""

import math
from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, Indices, Ints, floats, ints, runs, starts_of
from drmg.kernels.compiling import direct, kernel
from drmg.kernels.lanes import WIDTH, spread, store
from drmg.model import limits
from drmg.model.errors import ContradictionError, DrmgError, flag, one_of, whole_number
from drmg.model.mixture import MixturePolicy
from drmg.model.rows import pick
from drmg.planning.confidence_sets import HIGH
from drmg.training.course import Checkpoint, Course, Task
from drmg.training.history import by_agent
from drmg.uncertainty.ball import CONTAMINATION, PLAIN_PYTHON, KernelBall
from drmg.uncertainty.batch import Batch, new_batch
from drmg.uncertainty.fictitious_tv import FictitiousTV
from drmg.uncertainty.tv import TV
from drmg.uncertainty.worst_case import compiled_worst_value

# With T draws for each cell, there are this many times √T rounds, and about this many probabilities at most.
_ROUNDS, _LARGEST_POLICY = 16.0, 30_000_000
# The practical step size, in units of the noise in Q.
_BOLDNESS = 1.5
# The theory's c and δ.
_THEORY_RATE, _THEORY_FAILURE = 24.0, 0.05


class _Cells(NamedTuple):
    """One step's cells, agent by agent."""

    first: Ints  # (agents + 1,)
    state: Ints  # (cells,)
    place: Ints  # (cells,)
    options: Ints  # (states, agents)


class _Leaders(NamedTuple):
    """Weighted means over the rounds so far."""

    worth: Floats  # (states, agents, most options): Q
    value: Floats  # (states, agents): of ⟨π, q⟩
    variance: Floats  # (states, agents): of Var_π q
    noise: Floats  # (states, agents): of the best action's lead over ⟨π, q⟩, with weight and lead both squared


def q_ftrl(
    task: Task, *, constants: str = "practical", rounds: int | None = None, fixed_rewards: bool = False
) -> Course:
    """Yields one result, since the first step is learned last. docs/algorithms.md gives the formulas."""
    task.refuse_target()
    task.require_notion("cce")
    theory = one_of("constants", constants, ("practical", "theory")) == "theory"
    sampler, outline, fictitious = task.sampler, task.sampler.outline, isinstance(task.ball, FictitiousTV)
    frame, (_, agents, widest), radii = outline.frame, outline.menus.shape, task.ball.radii(outline.agents)
    horizon, states = frame.horizon, len(frame.states)
    ball = (TV(radii) if fictitious else task.ball).for_kernels(outline.agents)
    if ball.kind == PLAIN_PYTHON:
        raise DrmgError(f"q-ftrl is built on the formulas of its two balls, so it cannot take {task.ball!r}")

    cell_count = int(outline.options.sum()) * horizon // frame.layers
    each = task.budget // cell_count
    if each == 0:
        raise DrmgError(
            f"q-ftrl draws for every step, state and own action, so it needs {cell_count:,} samples or more"
        )
    if flag("fixed_rewards", fixed_rewards) and sampler.fixed_rewards is False:
        raise ContradictionError("this game's rewards depend on the outcome, which contradicts fixed_rewards=True")
    # Contaminated mass earns the row's lowest reward, which only repeated draws of one joint action can show.
    plain = fictitious or fixed_rewards or sampler.fixed_rewards or not radii.any()
    repeats, size = 1 if plain else each.bit_length(), horizon * states * agents * widest
    rounds = _round_count(rounds, each // repeats, size, theory=theory, fictitious=fictitious)
    limits.refuse_past(limits.MOST_DENSE_ENTRIES, float(size) * rounds, "q-ftrl's rounds × steps × states × actions")
    lines = each // repeats // rounds
    limits.refuse_past(limits.MOST_STAGE_PAYOFFS, task.budget / horizon / rounds * agents, "one round's draws × agents")

    logarithm, span = math.log(max(rounds, 2)), np.maximum(np.ptp(sampler.value_limits()[-2], axis=0), 1e-100)
    memory = logarithm * (_THEORY_RATE if theory else 1.0)
    rates = memory / (np.arange(rounds) + memory)
    step_sizes = np.sqrt(logarithm / (rates[:, None] * horizon)) / span if theory else np.zeros((rounds, 0))
    play, ahead = np.empty((horizon, rounds + 1, states, agents, widest)), np.zeros((states, agents))
    batch, latest, lowest = new_batch(lines * repeats), np.zeros((states, agents, widest)), np.zeros(agents)
    batch.weights[:] = 1 / (lines * repeats)
    propose, estimate, follow = direct(_propose), direct(_estimate), direct(_follow)

    for step in reversed(range(horizon)):
        nodes = outline.nodes_at(step)
        cells, play[step] = _cells_of(outline.options[nodes]), outline.uniform_play(nodes)
        leaders = _Leaders(np.zeros_like(latest), *np.zeros((3, states, agents)))
        origins = np.repeat(cells.state, lines)
        places, uniforms = np.empty((len(origins), agents), np.int64), np.empty((len(origins), agents))
        for turn, rate in enumerate(rates.tolist() if len(origins) else ()):
            propose(cells, play[step, turn], sampler.learner_rng.random(out=uniforms), places)
            following, rewards = sampler.draw(step, origins, places, repeats)
            estimate(cells, ball, ahead, lowest, following, rewards, repeats, batch, latest)
            follow(cells.options, latest, play[step, turn], rate, step_sizes[turn], leaders, play[step, turn + 1])
            if turn % 256 == 0:
                yield sampler.samples
        values = leaders.value
        if theory:
            confidence = math.log(rounds * cell_count / horizon / _THEORY_FAILURE)
            bonus = math.sqrt(confidence**3 / (rounds * horizon)) * (leaders.variance / span + horizon * span)
            values = np.minimum(values + bonus, sampler.value_limits()[step, HIGH]) * (cells.options > 0)
        ahead = floats(sampler.discount * values)
        lowest = ahead[frame.present[nodes]].min(axis=0, initial=np.inf)

    weights = rates * np.append(np.cumprod(1 - rates[:0:-1])[::-1], 1.0)
    policy = MixturePolicy(outline, weights / weights.sum(), play[:, :rounds])
    yield Checkpoint(policy, by_agent("estimate", outline.agents, sampler.initial @ values))


def _round_count(given: int | None, draws: int, size: int, *, theory: bool, fictitious: bool) -> int:
    if given is not None:
        if whole_number("rounds", given, 1) > draws:
            raise DrmgError(f"these samples allow at most {draws:,} rounds, not {given:,}")
        return int(given)
    if theory:
        return math.isqrt(draws) if fictitious else draws
    most = min(int(_ROUNDS * math.sqrt(draws)), max(32, _LARGEST_POLICY // size))
    # All rounds are equally large, so this many leave the fewest draws unused.
    return draws // -(-draws // most)


def _cells_of(options: Ints) -> _Cells:
    counts = options.T.ravel()
    states = np.repeat(np.tile(np.arange(len(options)), options.shape[1]), counts)
    return _Cells(starts_of(options.sum(axis=0)), states, runs(np.zeros_like(counts), counts), ints(options))


@kernel
def _propose(cells: _Cells, play: Floats, uniforms: Floats, places: Ints) -> None:
    """Joint actions for each cell: its own action, with the others' drawn from `play`."""
    lines = len(places) // len(cells.state)
    for agent in range(places.shape[1]):
        for cell in range(cells.first[agent], cells.first[agent + 1]):
            state = cells.state[cell]
            for line in range(cell * lines, (cell + 1) * lines):
                for other in range(places.shape[1]):
                    places[line, other] = (
                        cells.place[cell]
                        if other == agent
                        else pick(play[state, other], 0, cells.options[state, other], uniforms[line, other])
                    )


@kernel
def _estimate(
    cells: _Cells,
    ball: KernelBall,
    ahead: Floats,
    lowest: Floats,
    following: Indices,
    rewards: Floats,
    repeats: int,
    batch: Batch,
    latest: Floats,
) -> None:
    """q = the mean reward + σ(the cell's draws, V). `ahead` and `lowest` are already discounted."""
    draws = len(following) // len(cells.state)
    for agent in range(len(lowest)):
        moved, stop = ball.radii[agent] if ball.kind == CONTAMINATION else 0.0, cells.first[agent + 1]
        for first in range(cells.first[agent], stop, WIDTH):
            for lane in range(WIDTH):
                cell, paid = min(first + lane, stop - 1), 0.0
                for line in range(0, draws, repeats):
                    total, least = 0.0, np.inf
                    for j in range(line, line + repeats):
                        batch.values[j, lane] = ahead[following[cell * draws + j], agent]
                        total += rewards[cell * draws + j, agent]
                        least = min(least, rewards[cell * draws + j, agent])
                    paid += (1.0 - moved) * total + moved * repeats * least
                latest[cells.state[cell], agent, cells.place[cell]] = paid / draws
            radius = spread(ball.radii[agent])
            worst = compiled_worst_value(ball.kind, ball.free, radius, batch, draws, spread(lowest[agent]), False)
            store(batch.values, 0, worst)
            for cell in range(first, min(first + WIDTH, stop)):
                latest[cells.state[cell], agent, cells.place[cell]] += batch.values[0, cell - first]


@kernel
def _follow(
    options: Ints, latest: Floats, play: Floats, rate: float, step_sizes: Floats, leaders: _Leaders, next_play: Floats
) -> None:
    """Without `step_sizes`, each agent takes its own from how far single rounds have left it behind."""
    for state in range(len(options)):
        for agent, count in enumerate(options[state]):
            drawn, worth, mean, variance, best = latest[state, agent], leaders.worth[state, agent], 0.0, 0.0, -np.inf
            top = -np.inf
            for place in range(count):
                mean += play[state, agent, place] * drawn[place]
                worth[place] += rate * (drawn[place] - worth[place])
                best = max(best, worth[place])
                top = max(top, drawn[place])
            for place in range(count):
                variance += play[state, agent, place] * (drawn[place] - mean) ** 2
            leaders.value[state, agent] += rate * (mean - leaders.value[state, agent])
            leaders.variance[state, agent] += rate * (variance - leaders.variance[state, agent])
            noise = leaders.noise[state, agent] = (1 - rate) ** 2 * leaders.noise[state, agent] + (
                rate * (top - mean)
            ) ** 2
            size, total = step_sizes[agent] if len(step_sizes) else _BOLDNESS / math.sqrt(noise + 1e-300), 0.0
            for place in range(count):
                next_play[state, agent, place] = math.exp(max(size * (worth[place] - best), -600.0))
                total += next_play[state, agent, place]
            for place in range(count):
                next_play[state, agent, place] /= total
