"""`read_log`: from another system's export to a log table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd

from drmg.io.columns import Columns, column_key, naming_source
from drmg.io.export_columns import Names, Roles
from drmg.io.export_copies import copied_episodes
from drmg.io.export_episodes import Episodes, cut_episodes, refuse_unnamed_endings
from drmg.io.export_labels import as_values, column_of, tuples_of
from drmg.io.export_steps import agents_of, gather_steps
from drmg.io.export_times import check_zone
from drmg.io.tables import keeps_types, read_table
from drmg.kernels.arrays import Ints
from drmg.model import limits
from drmg.model.coded import Coded, distinct
from drmg.model.errors import Argument, DrmgError, Message, tell_user
from drmg.model.frames import agent_columns
from drmg.model.labels import fold_name

# Columns that speak of a whole log, and are kept if they are true throughout.
_MARKS = ("stream", "exact_labels")


def read_log(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    episode: str | Sequence[str] | None = None,
    step: str | None = None,
    agent: str | None = None,
    state: str | Sequence[str] | None = None,
    action: str | Sequence[str] | Mapping[str, str] | None = None,
    reward: str | Sequence[str] | Mapping[str, str] | None = None,
    next_state: str | Sequence[str] | None = None,
    terminated: str | Literal[False] | None = None,
    agent_order: Sequence[str] | None = None,
    period: str | float | timedelta | None = None,
    date_format: str | None = None,
    timezone: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A log table from another system's export: a DataFrame, or a CSV, Parquet or Excel file, with rows in any order.

    The arguments up to `terminated` name the export's columns. One left out is looked for under its standard name.

    episode: with none, the log is one stream.
    step: numbers, dates or timestamps. A gap in them splits the episode.
    agent: for a log with a row for each agent. A state is then the tuple of the agents' own, in their sorted order.
    state, next_state: several columns make a tuple. With no next state, it is the state of the next step.
    action, reward: without `agent`, a column for each agent, as a list or by agent. All may share one reward column.
    terminated: true where the next state ends the episode. False says that no column means this.
    agent_order: with `agent`, the agents' names in another order than sorted, such as that of your model.
    period: the time from step to step, if not the usual interval: "business day", "15min", 10 or "irregular".
    date_format: for dates as text that could be read in two ways, such as "%d/%m/%Y".
    timezone: for local times under a day apart that cross a change to or from daylight saving.
    sheet: for a workbook with several.

    Episodes are numbered from 0 in order of time. The index keeps each step's line or row in the export.

    >>> import drmg, pandas as pd
    >>> export = pd.DataFrame({"day": ["2025-03-04", "2025-03-03"], "tank": [1, 4], "pump": [1, 0], "gain": [-2, 3]})
    >>> log = drmg.read_log(export, step="day", state="tank", action="pump", reward="gain")
    >>> log[["step", "state", "action", "reward", "next_state"]]
       step  state  action  reward  next_state
    1     0      4       0     3.0           1
    0     1      1       1    -2.0        <NA>
    """
    names = Names(
        episode=episode,
        step=step,
        agent=agent,
        state=state,
        action=action,
        reward=reward,
        next_state=next_state,
        terminated=terminated,
    )
    if timezone is not None:
        check_zone(timezone)
    if isinstance(source, pd.DataFrame):
        frame = _with_text_headers(source)
        from_text = False
    else:
        frame = read_table(source, sheet=sheet, key_of=names.key_of)
        from_text = not keeps_types(source)
    with naming_source(frame):
        limits.refuse_past(limits.MOST_TRANSITIONS, len(frame), "the log's rows")
        roles = names.find(frame)
        columns = _columns(frame, roles)
        agents = agents_of(columns, roles)
        steps = gather_steps(columns, roles, agents, period, date_format, timezone)
        episodes = cut_episodes(columns, roles, steps)
        if roles.terminated is None and terminated is None:
            refuse_unnamed_endings(columns, roles, episodes)
        if agent_order is not None:
            order = _order_among(agents, agent_order, roles)
            agents = agents._replace(labels=[agents.labels[place] for place in order])
            episodes = replace(episodes, rows=episodes.rows[:, order])
        log, notes = _log_table(columns, roles, agents, episodes, from_text)
    if "source" in frame.attrs:
        log.attrs["source"] = frame.attrs["source"]
    if notes:
        tell_user(Message(f"{log.attrs['source']}: " if log.attrs else "", Message.sentences(notes)))
    return log


def _order_among(agents: Coded, wanted: Sequence[str], roles: Roles) -> list[int]:
    named = Argument.bare("agent_order")
    if roles.agent is None:
        raise DrmgError(named, " is for a log with a column that names the agent")
    found = [fold_name(str(agent)) for agent in agents.labels]
    given = [fold_name(str(agent)) for agent in wanted] if isinstance(wanted, Iterable) else []
    if sorted(given) != sorted(found):
        raise DrmgError(named, f" must list each of the log's agents once: {', '.join(map(str, agents.labels))}")
    return [found.index(name) for name in given]


def _with_text_headers(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with each named level of its index as a column too. A DataFrame's dates are often its index."""
    table = frame.set_axis([str(header) for header in frame.columns], axis=1)
    for position, level in enumerate(frame.index.names):
        if level not in (None, "line") and str(level) not in table.columns:
            table[str(level)] = frame.index.get_level_values(position)
    return table


def _columns(frame: pd.DataFrame, roles: Roles) -> Columns:
    """The columns that have a role go by their own headers, and the marks by their standard names."""
    named = roles.named()

    def key_of(header: object) -> str | None:
        if header in named:
            return f"own {header}"
        return column_key(header) if column_key(header) in _MARKS else None

    return Columns(frame, "log", key_of=key_of)


def _log_table(
    columns: Columns, roles: Roles, agents: Coded, episodes: Episodes, from_text: bool
) -> tuple[pd.DataFrame, list[Message]]:
    """The table, and all that the user should be told about it."""
    rows = episodes.rows
    state, next_state = _states(columns, roles, episodes, from_text)
    names = list(roles.actions) if roles.agent is None else [str(label) for label in agents.labels]
    # Either several columns or several rows hold the agents' parts, and never both.
    taken = [columns.labels(header)[0] for header in roles.actions.values()]
    actions = [_used(Coded(own.labels, own.codes[of_agent])) for own in taken for of_agent in rows.T]
    paid = [columns.numbers(header) for header in roles.rewards.values()]
    rewards = [own[of_agent] for own in paid for of_agent in rows.T]
    table = {
        "episode": np.cumsum(episodes.first) - 1,
        "step": episodes.step,
        "state": column_of(state),
        **dict(zip(agent_columns("action", names), map(column_of, actions), strict=True)),
        **dict(zip(agent_columns("reward", names), rewards, strict=True)),
        "next_state": column_of(next_state),
    }
    if roles.terminated is not None and not episodes.stream:
        table["terminated"] = episodes.ended
    marks = {mark: _is_marked(columns, mark) for mark in _MARKS}
    marks["stream"] |= episodes.stream
    table |= {mark: np.ones(len(rows), bool) for mark, holds in marks.items() if holds}
    outcomes = [*(own.codes for own in actions), *rewards, next_state.codes]
    copies, originals = copied_episodes(episodes.first, episodes.step, state.codes, outcomes)
    notes = list(episodes.notes)
    if len(copies):
        notes.append(_about_copies(columns, roles, rows[copies, 0], rows[originals, 0]))
    return pd.DataFrame(table, index=columns.frame.index[rows[:, 0]], copy=False), notes


def _states(columns: Columns, roles: Roles, episodes: Episodes, from_text: bool) -> tuple[Coded, Coded]:
    """The states and next states, with the same labels."""
    rows = episodes.rows
    count = len(rows)
    in_tuples = roles.agent is not None or len(roles.state) > 1
    parts = []
    for position, header in enumerate(roles.state):
        # The next states that the export gives are coded along with the states, as further rows.
        following = roles.next_state[position : position + 1]
        coded = columns.labels(header, *following, may_be_empty="".join(following))
        labels = as_values(coded[0].labels) if from_text and in_tuples else coded[0].labels
        parts.append(Coded(labels, np.concatenate([own.codes[rows] for own in coded])))
    by_agent = []
    for agent in range(rows.shape[1]):
        own = [Coded(part.labels, part.codes[:, agent]) for part in parts]
        by_agent.append(tuples_of(own) if len(own) > 1 else own[0])
    labels, codes = by_agent[0] if roles.agent is None else tuples_of(by_agent)
    state = codes[:count]
    goes_on = np.append(~episodes.first[1:], False) & ~episodes.ended
    next_state = np.where(goes_on, np.roll(state, -1), -1)
    if roles.next_state:
        next_state = np.where(codes[count:] < 0, next_state, codes[count:])
    return Coded(labels, state), Coded(labels, next_state)


def _used(action: Coded) -> Coded:
    """Agents share the export's action column, but each keeps only its own labels."""
    used, codes = distinct(action.codes, len(action.labels))
    return Coded([action.labels[code] for code in used], codes)


def _is_marked(columns: Columns, mark: str) -> bool:
    try:
        return mark in columns and bool(columns.flags(mark).all())
    except DrmgError:  # It is a column of the user's own, such as the name of a stream.
        return False


def _about_copies(columns: Columns, roles: Roles, copies: Ints, originals: Ints) -> Message:
    def named(row: Any) -> str:
        label = ", ".join(f"{header} {columns[header].iloc[row]}" for header in roles.episode)
        return f"{label or 'the one'} (from {columns.place(row)})"

    return Message(
        f"Episodes that repeat another, step for step and beyond chance, may have been exported twice: "
        f"{len(copies):,} in all, such as {named(copies[0])}, which repeats {named(originals[0])}. They are kept, "
        "so remove them if they are copies, which would make a certificate too sure."
    )
