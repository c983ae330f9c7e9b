"""A log of past play, with one row a step: read, put in order and checked."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from drmg.kernels.arrays import Flags, Floats, Indices, Ints, indices
from drmg.model import limits
from drmg.model.coded import Coded, distinct
from drmg.model.columns import Columns
from drmg.model.errors import ContradictionError, DrmgError
from drmg.model.layout import Label, check_size

_LIKE_TERMINATED = re.compile(r"(is[ _]?)?(done|terminal|termination)s?", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Steps in order of episode and step. A label that both ends episodes and goes on stands for two states."""

    horizon: int
    agents: tuple[str, ...]
    states: tuple[Label, ...]
    terminal: Flags  # (states,)
    step: Indices
    state: Indices
    actions: list[Coded]  # one an agent
    next_state: Indices
    rewards: Floats  # (steps, agents)
    follows: Flags  # (steps,): the entry before is the same episode's previous step
    columns: Columns
    order: Ints | None  # each step's position in the table, unless that was in order

    @property
    def episodes(self) -> int:
        return len(self.follows) - int(np.count_nonzero(self.follows))

    def of_agents(self, order: list[int]) -> "Log":
        """The same log with its agents in another order."""
        agents, actions = tuple(self.agents[k] for k in order), [self.actions[k] for k in order]
        return replace(self, agents=agents, actions=actions, rewards=np.take(self.rewards, order, axis=1))

    def place(self, entry: int) -> str:
        return self.columns.place(entry if self.order is None else self.order[entry])

    def refuse(self, entry: Any, problem: str) -> NoReturn:
        raise ContradictionError(f"{self.place(entry)}: {problem}")

    def check_rewards(self, reward_range: Floats) -> None:
        if self.rewards.min() >= reward_range[0].max() and self.rewards.max() <= reward_range[1].min():
            return
        for agent, paid, (low, high) in zip(self.agents, self.rewards.T, reward_range.T, strict=True):
            if paid.min() < low or paid.max() > high:
                entry = ((paid < low) | (paid > high)).argmax()
                self.refuse(entry, f"{agent} got {paid[entry]}, which contradicts reward_range=({low:g}, {high:g})")


def log_from_table(frame: pd.DataFrame, horizon: int) -> Log:
    horizon, columns = check_size(horizon, 1, 1), Columns(frame, "log")
    if "probability" in columns and "next_state" in columns and "episode" not in columns:
        raise DrmgError("this is a game table, not a log of play. In a known game, evaluate judges a policy exactly")
    columns.require("episode", "step", "state", "next_state")
    agents = columns.agents()
    step: Any = columns.whole_numbers("step")
    limits.refuse_past(limits.MOST_TRANSITIONS, len(step), "the log's steps")
    if step.min() > 0:
        raise DrmgError(f"the log's first step is {step.min()}, but steps count from 0")
    if step.max() >= horizon:
        columns.refuse("step", step >= horizon, f"below the horizon, {horizon}")
    # A long log's columns are coded side by side, since NumPy frees the GIL.
    with ThreadPoolExecutor(2) as pool:
        ordering, coding = (
            pool.submit(_in_order, columns, step, horizon),
            pool.submit(columns.labels, "state", "next_state"),
        )
        acting, paying = pool.submit(columns.actions), pool.submit(lambda: np.stack(columns.rewards(), axis=1))
    (order, follows), ((labels, state), (_, following)), actions = ordering.result(), coding.result(), acting.result()
    ended = _endings(columns, step, horizon)
    parts: list[Any] = [indices(step), state, following, ended, paying.result(), *(own.codes for own in actions)]
    if order is not None:
        with ThreadPoolExecutor(2) as pool:
            parts = list(pool.map(lambda part: part.take(order, 0), parts))
    step, state, following, ended, rewards, *codes = parts
    actions = [Coded(own.labels, taken) for own, taken in zip(actions, codes, strict=True)]
    states, terminal, arrival = _with_endings(tuple(labels), state, following, ended)
    log = Log(horizon, agents, states, terminal, step, state, actions, arrival, rewards, follows, columns, order)

    for entry in np.flatnonzero(follows[1:] & (log.step[1:] - log.step[:-1] > 1))[:1]:
        log.refuse(
            entry + 1,
            f"the episode goes from step {log.step[entry]} to step {log.step[entry + 1]}. "
            "Keep every step: leaving some out can bias the counts",
        )
    for entry in np.flatnonzero(follows[1:] & ended[:-1])[:1]:
        log.refuse(entry, f"terminated is true, but the episode goes on in {log.place(entry + 1)}")
    for entry in np.flatnonzero(follows[1:] & (following[:-1] != state[1:]))[:1]:
        log.refuse(
            entry,
            f"next_state is {labels[following[entry]]!r}, but the episode's next step, "
            f"in {log.place(entry + 1)}, has the state {labels[state[entry + 1]]!r}",
        )
    return log


def _endings(columns: Columns, step: Ints, horizon: int) -> Flags:
    if "terminated" in columns:
        return columns.flags("terminated")
    # Ignored, such a column would turn endings into states where play goes on and earns more.
    for header, column in columns.frame.items():
        if _LIKE_TERMINATED.fullmatch(str(header).strip()) and column[step < horizon - 1].nunique() > 1:
            raise DrmgError(
                f"the log's column {header!r} may mark endings, but only a column named terminated does. "
                "Rename it if the next state ends the episode there, or remove it if time merely ran out"
            )
    return np.zeros(len(step), bool)


def _in_order(columns: Columns, step: Ints, horizon: int) -> tuple[Ints | None, Flags]:
    """The order of the rows, and which of them then continue an episode."""
    column = columns["episode"]
    episode = column.to_numpy() if column.dtype in (np.int32, np.int64) else columns.labels("episode")[0].codes
    same, order = episode[1:] == episode[:-1], None
    if ((episode[1:] < episode[:-1]) | (same & (step[1:] <= step[:-1]))).any():
        if not 0 <= episode.min() <= episode.max() < len(episode):
            episode = pd.factorize(episode, sort=True)[0]
        keys = np.multiply(episode, horizon, dtype=np.int64) + step
        keys, rank = distinct(keys, int(keys.max()) + 1)
        order = np.empty(len(keys), np.int64)
        order[rank] = np.arange(len(rank))
        if len(keys) < len(rank):
            repeated = int(np.bincount(rank).argmax())
            first, second = np.flatnonzero(rank == repeated)[:2]
            raise DrmgError(
                f"{columns.place(first)} and {columns.place(second)} are both step {step[first]} of episode "
                f"{column.iloc[first]}. Give each episode its own number, and each step one row"
            )
        episode = keys // horizon
        same = episode[1:] == episode[:-1]
    return order, np.append(False, same)


def _with_endings(
    labels: tuple[Label, ...], state: Indices, following: Indices, ended: Flags
) -> tuple[tuple[Label, ...], Flags, Indices]:
    """The states, which of them are terminal, and each step's next state among them."""
    ends, goes_on = np.zeros((2, len(labels)), bool)
    ends[following[ended]] = True
    if ends.any():
        goes_on[state] = goes_on[following[~ended]] = True
    twins = np.flatnonzero(ends & goes_on)
    if len(twins):
        ending = np.arange(len(labels), dtype=np.int32)
        ending[twins] = len(labels) + np.arange(len(twins))
        following = np.where(ended, ending[following], following)
    terminal = np.append(ends & ~goes_on, np.ones(len(twins), bool))
    return labels + tuple(labels[twin] for twin in twins), terminal, following
