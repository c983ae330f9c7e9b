"""A log of past play, with one row a step: read, put in order and checked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from drmg.io.columns import Columns
from drmg.io.endings import refuse_unread_endings
from drmg.kernels.arrays import Flags, Floats, Indices, Ints, indices
from drmg.model import limits
from drmg.model.coded import Coded, distinct
from drmg.model.environment import rounding_of
from drmg.model.errors import Argument, ContradictionError, DrmgError, Message, tell_user
from drmg.model.labels import Label
from drmg.model.layout import NO_HORIZON, changing_without_horizon, check_size
from drmg.model.threads import pool_for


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
    next_state: Indices  # -1 where the table does not say
    rewards: Floats  # (steps, agents)
    follows: Flags  # (steps,): the entry before is the same episode's previous step
    columns: Columns
    order: Ints | None  # each step's position in the table, unless that was in order
    counted: Flags | None = None  # (steps,): those whose outcomes are a fair sample of their rows', unless all are
    stream: bool = False  # play was never reset, and any horizon cuts it into stretches that stand for episodes

    @property
    def episodes(self) -> int:
        return len(self.follows) - int(np.count_nonzero(self.follows))

    @property
    def endless(self) -> bool:
        return self.horizon == NO_HORIZON

    @property
    def ended(self) -> Flags:
        """(steps,): whether each led to a terminal state."""
        return np.append(self.terminal, False)[self.next_state]

    def with_outcomes(self) -> "Log":
        """The steps that may be counted. Each episode loses at most its last."""
        return self if self.counted is None else replace(self._where(self.counted), counted=None)

    def cut_at(self, horizon: int) -> "Log":
        """A log that has no horizon, as if it had this one."""
        if self.stream:
            return replace(
                self, horizon=horizon, step=self.step % horizon, follows=self.follows & (self.step % horizon > 0)
            )
        return replace(self._where(self.step < horizon), horizon=horizon)

    def _where(self, marked: Flags) -> "Log":
        kept = np.flatnonzero(marked)
        arrays = {name: getattr(self, name)[kept] for name in ("step", "state", "next_state", "rewards", "follows")}
        actions = [Coded(labels, codes[kept]) for labels, codes in self.actions]
        order = kept if self.order is None else self.order[kept]
        counted = None if self.counted is None else self.counted[kept]
        return replace(self, **arrays, actions=actions, order=order, counted=counted)

    def of_agents(self, order: list[int]) -> "Log":
        """The same log with its agents in another order."""
        agents = tuple(self.agents[k] for k in order)
        actions = [self.actions[k] for k in order]
        return replace(self, agents=agents, actions=actions, rewards=np.take(self.rewards, order, axis=1))

    def place(self, entry: int) -> str:
        return self.columns.place(entry if self.order is None else self.order[entry])

    def refuse(self, entry: Any, problem: str) -> NoReturn:
        raise ContradictionError(f"{self.place(entry)}: ", problem)

    @property
    def cut_short(self) -> int:
        """How many episodes stop before the horizon without ending."""
        last = np.append(~self.follows[1:], True)
        final = self.step.max() if self.endless else self.horizon - 1
        return int(np.count_nonzero((self.step[last] < final) & ~self.ended[last]))

    def within(self, reward_range: Floats) -> "Log":
        """The log, once its rewards are known to lie in the range but for rounding."""
        low, high = reward_range
        if self.rewards.min() >= low.max() and self.rewards.max() <= high.min():
            return self
        below, above = rounding_of(reward_range)
        outside = (self.rewards < low - below) | (self.rewards > high + above)
        if outside.any():
            entry, agent = np.argwhere(outside)[0]
            self.refuse(
                entry,
                Message(
                    f"{self.agents[agent]} got {self.rewards[entry, agent]}, which contradicts ",
                    Argument("reward_range", (low[agent], high[agent])),
                ),
            )
        return replace(self, rewards=np.clip(self.rewards, low, high))


def log_from_table(
    frame: pd.DataFrame, horizon: int, *, shared: bool = True, listed: Iterable[Iterable[Label]] = ()
) -> Log:
    """`shared` says whether steps will share counts. `listed` holds the user's own states and actions."""
    horizon = check_size(horizon, 1, 1)
    if horizon == NO_HORIZON and not shared:
        raise changing_without_horizon()
    columns = Columns(frame, "log", listed)
    if "probability" in columns and "next_state" in columns and "episode" not in columns:
        raise DrmgError("this is a game table, not a log of play. In a known game, evaluate judges a policy exactly")
    columns.require("episode", "step", "state", "next_state")
    agents = columns.agents()
    step: Any = columns.whole_numbers("step")
    limits.refuse_past(limits.MOST_TRANSITIONS, len(step), "the log's steps")
    if step.min() > 0:
        raise DrmgError(f"the log's first step is {step.min()}, but steps count from 0")
    stream = "stream" in columns and columns.is_all_true("stream")
    if stream and not shared:
        raise DrmgError(
            "a stream has no first step, so its steps must share counts: drop ", Argument("stationary", False)
        )
    if step.max() >= horizon and not stream:
        columns.refuse("step", step >= horizon, f"below the horizon, {horizon}")
    marked = columns.flags("terminated") if "terminated" in columns else None

    # A long log's columns are coded side by side, since NumPy frees the GIL.
    with pool_for(len(step)) as pool:
        ordering = pool.submit(_in_order, columns, step, int(step.max()) + 1)
        coding = pool.submit(columns.states, marked, np.ones(len(step), bool))
        acting = pool.submit(columns.actions)
        paying = pool.submit(lambda: np.stack(columns.rewards(), axis=1))
    order, follows = ordering.result()
    stream |= horizon == NO_HORIZON and bool(follows[1:].all())
    (labels, state), (_, following) = coding.result()
    if marked is None or following.min() < 0:
        last = np.empty(len(step), bool)
        last[slice(None) if order is None else order] = np.append(~follows[1:], True)
        if marked is None:
            refuse_unread_endings(columns, step < horizon - 1, last)
        if (following[~last] < 0).any():
            columns.refuse("next_state", (following < 0) & ~last, "a label, except in an episode's last step")
    actions = acting.result()
    ended = np.zeros(len(step), bool) if marked is None else marked

    if following.min() < 0 and (horizon == 1 or not shared):
        # Nothing follows the last step, and no other step borrows its counts, so any state will do.
        following = np.where((following < 0) & (step % horizon == horizon - 1), state, following)
    parts: list[Any] = [indices(step), state, following, ended, paying.result(), *(own.codes for own in actions)]
    if order is not None:
        with pool_for(len(step)) as pool:
            parts = list(pool.map(lambda part: part.take(order, 0), parts))
    step, state, following, ended, rewards, *codes = parts
    actions = [Coded(own.labels, taken) for own, taken in zip(actions, codes, strict=True)]
    if not shared:
        # A time limit that is marked as an ending would invent a terminal state, and the last step needs no mark.
        acted_in = np.bincount(state, minlength=len(labels)) > 0
        ended = ended & ~((step == horizon - 1) & acted_in[following])
    states, terminal, arrival = _with_endings(tuple(labels), state, following, ended)
    log = Log(horizon, agents, states, terminal, step, state, actions, arrival, rewards, follows, columns, order)
    _check_continuity(log, following, ended)
    log = replace(log, counted=_counted(step, following < 0, stream), stream=stream)
    if not stream and (early := (following < 0) & (step < step.max())).any():
        tell_user(
            f"Of {log.episodes:,} episodes, {early.sum():,} stop early with no next state, as in "
            f"{log.place(int(early.argmax()))}. They are taken as cut short. If they ended, mark them as terminated."
        )
    return log.cut_at(horizon) if stream and not log.endless else log


def _counted(step: Indices, unknown: Flags, stream: bool) -> Flags | None:
    if not unknown.any():
        return None
    # A last step's next state may be given only where it is an ending, and counting just those would be a bias.
    final = step == step.max()
    counted = ~unknown if stream or not unknown[final].any() else ~unknown & ~final
    if not counted.any():
        raise DrmgError("no step of the log says where it led: give next_state, or episodes of at least two steps")
    return np.asarray(counted)


def _check_continuity(log: Log, following: Indices, ended: Flags) -> None:
    goes_on = log.follows[1:]
    if (skipped := goes_on & (log.step[1:] - log.step[:-1] > 1)).any():
        entry = int(skipped.argmax())
        log.refuse(
            entry + 1,
            f"the episode goes from step {log.step[entry]} to step {log.step[entry + 1]}. "
            "Keep every step: leaving some out can bias the counts",
        )
    if (revived := goes_on & ended[:-1]).any():
        entry = int(revived.argmax())
        log.refuse(entry, f"terminated is true, but the episode goes on in {log.place(entry + 1)}")
    if (broken := goes_on & (following[:-1] != log.state[1:])).any():
        entry = int(broken.argmax())
        log.refuse(
            entry,
            f"next_state is {log.states[following[entry]]!r}, but the episode's next step, "
            f"in {log.place(entry + 1)}, has the state {log.states[log.state[entry + 1]]!r}",
        )


def _in_order(columns: Columns, step: Ints, longest: int) -> tuple[Ints | None, Flags]:
    """The order of the rows, and which of them then continue an episode."""
    column = columns["episode"]
    episode = column.to_numpy() if column.dtype in (np.int32, np.int64) else _episode_numbers(columns)
    same = episode[1:] == episode[:-1]
    order = None
    if ((episode[1:] < episode[:-1]) | (same & (step[1:] <= step[:-1]))).any():
        if not 0 <= episode.min() <= episode.max() < len(episode):
            episode = pd.factorize(episode, sort=True)[0]
        keys = np.multiply(episode, longest, dtype=np.int64) + step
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
        episode = keys // longest
        same = episode[1:] == episode[:-1]
    return order, np.append(False, same)


def _episode_numbers(columns: Columns) -> Any:
    """Episodes are taken in the order of their labels, with B9 before B10, so the rows' order changes nothing."""
    values, codes = columns.distinct("episode")
    if values.dtype.kind in "iuf":
        order = np.argsort(values)
    else:
        texts = pd.Index(values).astype(str)
        order = np.argsort(texts)
        order = order[np.argsort(texts.str.len()[order], kind="stable")]
    return np.argsort(order)[codes]


def _with_endings(
    labels: tuple[Label, ...], state: Indices, following: Indices, ended: Flags
) -> tuple[tuple[Label, ...], Flags, Indices]:
    """The states, which of them are terminal, and each step's next state among them."""
    ends, goes_on = np.zeros((2, len(labels)), bool)
    ends[following[ended]] = True
    if ends.any():
        goes_on[state] = goes_on[following[~ended & (following >= 0)]] = True
    twins = np.flatnonzero(ends & goes_on)
    if len(twins):
        ending = np.arange(len(labels), dtype=np.int32)
        ending[twins] = len(labels) + np.arange(len(twins))
        following = np.where(ended, ending[following], following)
    terminal = np.append(ends & ~goes_on, np.ones(len(twins), bool))
    return labels + tuple(labels[twin] for twin in twins), terminal, following
