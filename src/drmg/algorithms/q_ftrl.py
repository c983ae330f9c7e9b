"""Robust Q-FTRL (Jiao and Li; Shi et al.): each agent follows the regularised leader over its own actions.

Steps are learned last first. A *cell* is one agent, state and own action, and each round draws from every cell.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drmg.io.archive import array_in
from drmg.kernels.arrays import WIDTH, Flags, Floats, Indices, Ints, floats, ints, runs, starts_of
from drmg.kernels.compiling import direct, kernel
from drmg.kernels.lanes import spread, store
from drmg.model import limits
from drmg.model.errors import Argument, ContradictionError, DrmgError, flag, one_of, whole_number
from drmg.model.mixture import MixturePolicy
from drmg.model.rows import pick
from drmg.planning.confidence_sets import HIGH
from drmg.training.algorithm import NEVER, Algorithm, Memory, Result, Task
from drmg.training.draws import Draws
from drmg.training.history import by_agent
from drmg.training.run import Run
from drmg.uncertainty.ball import CONTAMINATION, PLAIN_PYTHON, KernelBall
from drmg.uncertainty.batch import Batch, new_batch
from drmg.uncertainty.fictitious_tv import FictitiousTV
from drmg.uncertainty.tv import TV
from drmg.uncertainty.worst_case import compiled_worst_value

# With T draws for each cell, there are this many times √T rounds, and about this many probabilities at most.
_ROUNDS = 16.0
_LARGEST_POLICY = 30_000_000
# The practical step size, in units of the noise in Q.
_BOLDNESS = 1.5
# The theory's c and δ.
_THEORY_RATE = 24.0
_THEORY_FAILURE = 0.05


_DRAWS_IN_A_CALL = 1 << 20
_NOT_TOLD = np.zeros((0, 0))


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


class QFtrl(Algorithm):
    """It has one review, since the first step is learned last. docs/algorithms.md gives the formulas."""

    access = "generative"
    equilibria = ("cce",)
    plans_by_budget = True
    shares_counts = False
    next_review = NEVER

    def __init__(
        self, task: Task, *, constants: str = "practical", rounds: int | None = None, fixed_rewards: bool = False
    ) -> None:
        super().__init__(task)
        problem = task.problem
        layout = self._layout = problem.layout.with_individuals()
        horizon = layout.horizon
        _, agents, widest = layout.menus.shape
        self._theory = one_of("constants", constants, ("practical", "theory")) == "theory"
        fictitious = isinstance(task.ball, FictitiousTV)
        radii = task.ball.radii(layout.agents)
        self._ball = (TV(radii) if fictitious else task.ball).for_kernels(layout.agents)
        if self._ball.kind == PLAIN_PYTHON:
            raise DrmgError(f"q-ftrl is built on the formulas of its two balls, so it cannot take {task.ball!r}")
        self._cell_count = int(layout.options.sum()) * horizon // layout.layers
        each = task.budget // self._cell_count
        if each == 0:
            raise DrmgError(
                f"q-ftrl draws for every step, state and own action, so it needs {self._cell_count:,} samples or more"
            )
        if flag("fixed_rewards", fixed_rewards) and problem.rewards is None and not problem.range_is_declared:
            raise ContradictionError(
                "this game's rewards depend on the outcome, which contradicts ", Argument("fixed_rewards", True)
            )

        # Where nobody has told it, only repeated draws of one joint action can hint at what contaminated mass earns.
        moved = problem.moved_rewards
        self._moved = moved if moved is not None and len(moved.arrival) and not fictitious else None
        one_draw = fictitious or fixed_rewards or moved is not None or not radii.any()
        self._repeats = 1 if one_draw else each.bit_length()
        shape = len(layout.states), agents, widest
        size = horizon * math.prod(shape)
        rounds = _round_count(rounds, each // self._repeats, size, theory=self._theory, fictitious=fictitious)
        limits.refuse_past(
            limits.MOST_DENSE_ENTRIES, float(size) * rounds, "q-ftrl's rounds × steps × states × actions"
        )
        limits.refuse_past(
            limits.MOST_STAGE_PAYOFFS, task.budget / horizon / rounds * agents, "one round's draws × agents"
        )
        self._lines = each // self._repeats // rounds
        self._span = np.maximum(np.ptp(problem.value_limits()[-2], axis=0), 1e-100)
        logarithm = math.log(max(rounds, 2))
        forgetting = logarithm * (_THEORY_RATE if self._theory else 1.0)
        self._rates = forgetting / (np.arange(rounds) + forgetting)
        self._step_sizes = np.zeros((rounds, 0))
        if self._theory:
            self._step_sizes = np.sqrt(logarithm / (self._rates[:, None] * horizon)) / self._span

        self._play = np.empty((horizon, rounds + 1, *shape))
        for step in range(horizon):
            self._play[step] = layout.uniform_play(layout.nodes_at(step))
        self._step = horizon - 1
        self._turn = 0
        self._values = np.zeros(shape[:2])  # of the step after the one being learned
        self._leaders = _new_leaders(shape)

    def learn(self, source: Draws, most: int) -> None:
        """Some rounds of one step."""
        while not self.finished and not self._layout.options[self._layout.nodes_at(self._step)].any():
            self._finish_step()
        if self.finished:
            return
        step = self._step
        layout = self._layout
        nodes = layout.nodes_at(step)
        cells = _cells_of(layout.options[nodes])
        origins = np.repeat(cells.state, self._lines)
        places = np.empty((len(origins), len(layout.agents)), np.int64)
        uniforms = np.empty(places.shape)
        ahead = floats(self.task.problem.discount * self._values)
        existing = layout.present[layout.nodes_at(min(step + 1, layout.horizon - 1))]
        lowest = ahead[existing].min(axis=0, initial=np.inf)
        landing_pay = self._landing_pay(step, ahead, existing, lowest)
        batch = new_batch(self._lines * self._repeats)
        batch.weights[:] = 1 / (self._lines * self._repeats)
        latest = np.zeros(self._leaders.worth.shape)
        play = self._play[step]
        stop = min(len(self._rates), self._turn + max(1, _DRAWS_IN_A_CALL // (len(origins) * self._repeats)))
        for turn in range(self._turn, stop):
            _propose_directly(cells, play[turn], self.rng.random(out=uniforms), places)
            following, rewards = source.of_places(step, origins, places, self._repeats)
            pay = landing_pay(origins, places)
            _estimate_directly(cells, self._ball, ahead, lowest, following, rewards, pay, self._repeats, batch, latest)
            rate = float(self._rates[turn])
            _follow_directly(
                cells.options, latest, play[turn], rate, self._step_sizes[turn], self._leaders, play[turn + 1]
            )
            self._turn = turn + 1
        if stop == len(self._rates):
            self._finish_step()

    def result(self) -> Result:
        """Steps and rounds not yet learned are played uniformly."""
        rates = self._rates
        weights = rates * np.append(np.cumprod(1 - rates[:0:-1])[::-1], 1.0)
        play = self._play[:, : len(rates)]
        policy = MixturePolicy(self._layout, weights / weights.sum(), play if self.finished else play.copy())
        if not self.finished:
            return Result(policy)
        return Result(policy, by_agent("estimate", self._layout.agents, self.task.problem.start @ self._values))

    def memory(self) -> Memory:
        return {
            "rng": self.rng.bit_generator.state,
            "step": self._step,
            "turn": self._turn,
            "values": self._values,
            "leaders": {name: array.copy() for name, array in self._leaders._asdict().items()},
        }

    def restore(self, run: Run) -> None:
        memory = run.memory
        assert isinstance(run.policy, MixturePolicy)
        self._play[:, :-1] = run.policy.play
        self.rng.bit_generator.state = memory["rng"]
        self._step = whole_number("step", memory["step"], -1, self._layout.horizon - 1)
        self._turn = whole_number("turn", memory["turn"], 0, len(self._rates))
        self.finished = self._step < 0
        self._values = array_in(memory, "values", float, self._values.shape)
        for name, array in self._leaders._asdict().items():
            array[...] = array_in(memory["leaders"], name, float, array.shape)

    def _finish_step(self) -> None:
        layout = self._layout
        values = self._leaders.value
        if self._theory:
            rounds = len(self._rates)
            confidence = math.log(rounds * self._cell_count / layout.horizon / _THEORY_FAILURE)
            spread_term = self._leaders.variance / self._span + layout.horizon * self._span
            bonus = math.sqrt(confidence**3 / (rounds * layout.horizon)) * spread_term
            playing = layout.options[layout.nodes_at(self._step)] > 0
            values = np.minimum(values + bonus, self.task.problem.value_limits()[self._step, HIGH]) * playing
        self._values = values
        self._leaders = _new_leaders(self._leaders.worth.shape)
        self._step -= 1
        self._turn = 0
        self.finished = self._step < 0

    def _landing_pay(self, step: int, ahead: Floats, existing: Flags, lowest: Floats) -> Callable[[Ints, Ints], Floats]:
        """From states and joint actions to what their contaminated mass earns beyond `lowest`, if the game told it."""
        layout = self._layout
        if self._moved is None:
            return lambda states, places: _NOT_TOLD
        rows = layout.rows_at(step, np.arange(len(layout.states)))
        floors = np.zeros((layout.row_count, len(layout.agents)))
        for some in np.array_split(rows, 1 + len(rows) * len(layout.states) // _DRAWS_IN_A_CALL):
            worth = self._moved.to_every_state(step, some, layout.owner) + ahead
            floors[some] = worth[:, existing | (step + 1 == layout.horizon)].min(axis=1) - lowest

        def pay(states: Ints, places: Ints) -> Floats:
            nodes = layout.nodes(step, states)
            choice = np.zeros(len(states), np.int64)
            for agent in range(len(layout.agents)):
                choice = choice * layout.options[nodes, agent] + places[:, agent]
            return floats(floors[layout.row_start[nodes] + choice])

        return pay


def _new_leaders(shape: tuple[int, ...]) -> _Leaders:
    return _Leaders(np.zeros(shape), *np.zeros((3, *shape[:2])))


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
    landing_pay: Floats,
    repeats: int,
    batch: Batch,
    latest: Floats,
) -> None:
    """q = the mean reward + σ(the cell's draws, V). `ahead` and `lowest` are already discounted."""
    draws = len(following) // len(cells.state)
    for agent in range(len(lowest)):
        moved = ball.radii[agent] if ball.kind == CONTAMINATION else 0.0
        stop = cells.first[agent + 1]
        for first in range(cells.first[agent], stop, WIDTH):
            for lane in range(WIDTH):
                cell = min(first + lane, stop - 1)
                paid = 0.0
                for line in range(0, draws, repeats):
                    total = 0.0
                    least = np.inf
                    for j in range(line, line + repeats):
                        batch.values[j, lane] = ahead[following[cell * draws + j], agent]
                        total += rewards[cell * draws + j, agent]
                        least = min(least, rewards[cell * draws + j, agent])
                    if len(landing_pay):
                        least = landing_pay[cell * draws + line, agent]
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
            drawn = latest[state, agent]
            worth = leaders.worth[state, agent]
            mean = 0.0
            variance = 0.0
            best = -np.inf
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
            size = step_sizes[agent] if len(step_sizes) else _BOLDNESS / math.sqrt(noise + 1e-300)
            total = 0.0
            for place in range(count):
                next_play[state, agent, place] = math.exp(max(size * (worth[place] - best), -600.0))
                total += next_play[state, agent, place]
            for place in range(count):
                next_play[state, agent, place] /= total


_propose_directly = direct(_propose)
_estimate_directly = direct(_estimate)
_follow_directly = direct(_follow)
