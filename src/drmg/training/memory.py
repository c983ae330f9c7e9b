"""An online learner's state as plain values, and a fresh learner brought back to that state.

Whatever is restored may come from a damaged file, so every index is checked before a kernel follows it.
"""

from typing import Any

import numpy as np

from drmg.certificate.counts import EPISODES, LONGEST, SAMPLES, USED, Counts, Tally
from drmg.io.archive import array_in, require
from drmg.kernels.arrays import floats, grown, runs, starts_of
from drmg.model.errors import whole_number
from drmg.model.growing import GrowingLayout
from drmg.model.limits import LARGEST_REWARD
from drmg.model.rows import Rows
from drmg.training.exploring import Explorer
from drmg.training.replanning import Replanner
from drmg.training.step_log import Steps
from drmg.training.tabular_learner import TabularLearner

Memory = dict[str, Any]

_MOST = 2**53


def simulated_memory(learner: TabularLearner) -> Memory:
    """Counts and strategy: with the seed, they decide every later episode."""
    counts, rows = learner.counts, learner.space.row_count
    tally, position = counts.tally, counts.outcomes(rows)[1]
    seen = {name: getattr(tally.rows, name)[position] for name in ("next_state", "weight", "reward")}
    seen["squares"] = tally.squares[position] if len(tally.squares) else tally.squares
    strategy = {name: array.copy() for name, array in _strategy_arrays(learner.strategy).items()}
    # A plan's spare slots hold whatever was in memory before, which must not reach a file.
    for plan in [name.removesuffix("_first") for name in strategy if name.endswith("_first")]:
        spare = np.ones(len(strategy[f"{plan}_choice"]), bool)
        spare[runs(strategy[f"{plan}_first"], strategy[f"{plan}_size"])] = False
        strategy[f"{plan}_choice"][spare] = strategy[f"{plan}_probability"][spare] = 0
    return {
        "episodes": learner.episodes,
        "next_review": learner.next_review,
        "counts": {"lengths": tally.rows.stop[:rows] - tally.rows.start[:rows], **seen},
        "strategy": strategy,
    }


def restore_simulated(learner: TabularLearner, memory: Memory) -> None:
    _restore_counts(learner.counts, memory["counts"], learner.space.row_count, len(learner.space.states))
    learner.counts.tally.totals[EPISODES] = whole_number("episodes", memory["episodes"], 0, _MOST)
    learner.next_review = whole_number("next_review", memory["next_review"], 1, _MOST)
    strategy = learner.strategy
    if isinstance(strategy, Replanner):
        strategy.plan_afresh(learner.space)
    for name, array in _strategy_arrays(strategy).items():
        saved = memory["strategy"][name]
        require(saved.shape == array.shape and np.can_cast(saved.dtype, array.dtype, "equiv"), f"{name} does not fit")
        # Where the plan's entries start follows from the layout alone.
        if not name.endswith("_first"):
            array[...] = saved
    if isinstance(strategy, Replanner):
        _check_plans(strategy)
    else:
        _check_trail(strategy, learner)


def live_memory(learner: TabularLearner) -> Memory:
    """The states found and every step taken. The counts follow from those."""
    assert isinstance(learner.space, GrowingLayout)
    steps = learner.step_log.steps()._asdict()
    return {"episodes": learner.episodes, "states": learner.space.found(), "steps": steps}


def restore_live(learner: TabularLearner, memory: Memory) -> None:
    space, saved = learner.space, memory["steps"]
    for label, terminal, menu, unconfirmed in memory["states"]:
        space.place(label, 0, terminal, menu, last=unconfirmed)
    layout, shape = space.offered, (len(saved["step"]),)
    episode = array_in(saved, "episode", np.int64, shape, 0, _MOST)
    step = array_in(saved, "step", np.int64, shape, 0, space.horizon - 1)
    state, following = (
        array_in(saved, name, np.int64, shape, 0, len(space.states) - 1) for name in ("state", "next_state")
    )
    choice = array_in(saved, "choice", np.int64, shape, 0, layout.options[layout.nodes(step, state)].prod(axis=1) - 1)
    rewards = array_in(saved, "rewards", float, (*shape, len(layout.owner)), *learner.problem().reward_range)
    learner.step_log.extend(Steps(episode, step, state, choice, following, rewards))
    learner.counts.add(space.rows_of(step, state, choice), following, rewards)
    assert learner.starts is not None
    starts = state[step == 0]
    learner.starts.add(np.zeros(len(starts), np.int64), starts, np.zeros((len(starts), len(layout.owner))))
    learner.counts.tally.totals[EPISODES] = whole_number("episodes", memory["episodes"], 0, _MOST)


def _strategy_arrays(strategy: Explorer | Replanner) -> Memory:
    if isinstance(strategy, Explorer):
        return strategy.memory()
    # Between reviews a plan is revised with the bonus, and the bounds on rewards, that the last review set.
    valuation = strategy.planner.valuation
    bonus = {} if strategy.every_episode else {"bonus": valuation.bonus}
    return {**strategy.memory(), **bonus, "unseen_reward": valuation.sets.unseen_reward}


def _restore_counts(counts: Counts, saved: Memory, rows: int, states: int) -> None:
    seats, noisy = counts.tally.rows.reward.shape[1], len(counts.tally.squares) > 0
    lengths = array_in(saved, "lengths", np.int64, (rows,), 0, len(saved["weight"]))
    starts = starts_of(lengths)
    used = int(starts[-1])
    following = array_in(saved, "next_state", np.int32, (used,), 0, states - 1)
    weight = array_in(saved, "weight", float, (used,), 1, _MOST)
    reward = array_in(saved, "reward", float, (used, seats), -LARGEST_REWARD, LARGEST_REWARD)
    squares = array_in(saved, "squares", float, (used * noisy, seats), 0)
    outcomes = (grown(part, used + 8) for part in (following, weight, reward))
    totals = np.zeros_like(counts.tally.totals)
    totals[[USED, LONGEST, SAMPLES]] = used, lengths.max(), weight.sum()
    counts.tally = Tally(
        Rows._make((starts[:-1].copy(), starts[1:].copy(), *outcomes, False)),
        floats(np.bincount(np.repeat(np.arange(rows), lengths), weight, rows)),
        lengths,
        grown(squares, (used + 8) * noisy),
        totals,
    )


def _check_trail(explorer: Explorer, learner: TabularLearner) -> None:
    layout, exploration = learner.space.layout, explorer.exploration
    first = layout.row_start[layout.nodes(np.arange(layout.horizon), np.arange(len(layout.states))[:, None])]
    sizes = layout.choices.T
    inside = np.where(sizes > 0, (exploration.row >= first) & (exploration.row < first + sizes), exploration.row == 0)
    prizes = all(
        ((part >= 0) & (part < 1e100)).all() for part in (exploration.ahead, exploration.optimism, exploration.strength)
    )
    require(inside.all() and prizes and exploration.strength.min() > 1e-100, "the exploring plan is out of range")


def _check_plans(replanner: Replanner) -> None:
    layout, plan = replanner.layout, replanner.planner.plan
    numbers = plan.values, replanner.planner.valuation.bonus, replanner.planner.valuation.sets.unseen_reward
    require(all((np.abs(each) < 1e150).all() for each in numbers), "the plan's values are out of range")
    room = plan.room[layout.stages.shape_of].reshape(-1, layout.layers).T
    for first, size, choice, probability in (plan.support, replanner.schedule.narrowest):
        require(np.where(layout.choices > 0, (size > 0) & (size <= room), size == 0).all(), "a plan is out of range")
        used = runs(first, size)
        legal = (choice[used] >= 0) & (choice[used] < np.repeat(layout.choices, size.ravel()))
        require(legal.all() and (np.abs(probability[used]) < 2).all(), "a plan is out of range")
