"""The flags that say how to read a log."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import drmg
from drmg.cli.options import flag
from drmg.cli.parsing import given
from drmg.cli.wording import flag_name
from drmg.model.errors import DrmgError

_ROLES = ("episode", "step", "agent", "state", "action", "reward", "next_state", "terminated")
_COLUMN_HELP = (
    f"Name a log's column, such as state=on_hand. The roles are {', '.join(_ROLES)}. Repeat it for each column. "
    "One agent's own is action.AGENT=NAME."
)
_PERIOD_HELP = "A log's time from step to step, if not the usual interval: day, 'business day', 15min, 10 or irregular."


@dataclass(frozen=True)
class LogFlags:
    """Each field is a flag."""

    column: Annotated[list[str] | None, flag(_COLUMN_HELP, "ROLE=NAME")] = None
    agent_order: Annotated[
        str | None, flag("A log's agents in the order of a state's parts, if not sorted.", "A,B")
    ] = None
    period: Annotated[str | None, flag(_PERIOD_HELP, "LENGTH")] = None
    date_format: Annotated[str | None, flag("How a log writes dates, such as %d/%m/%Y.", "PATTERN")] = None
    timezone: Annotated[str | None, flag("The zone of a log's local times, such as Europe/Berlin.", "ZONE")] = None
    sheet: Annotated[str | None, flag("The sheet of a workbook that holds the log.", "NAME")] = None

    def first_given(self) -> str | None:
        """The name of a flag that was given, if any was."""
        return next((flag_name(name) for name, value in vars(self).items() if value), None)

    def open(self, path: str) -> Any:
        """The log, as the library takes it. With none of the flags, the file is a log table already."""
        if self.first_given() is None:
            return path
        period: Any = self.period
        with suppress(TypeError, ValueError):
            period = float(period)
        settings = given(period=period, date_format=self.date_format, timezone=self.timezone, sheet=self.sheet)
        settings |= given(agent_order=self.agent_order and [name.strip() for name in self.agent_order.split(",")])
        return drmg.read_log(path, **_columns_from(self.column or []), **settings)


def _columns_from(texts: list[str]) -> dict[str, Any]:
    """A role that is repeated gets a list, and action.AGENT a mapping."""
    columns: dict[str, Any] = {}
    for text in texts:
        key, _, name = (part.strip() for part in text.partition("="))
        role, _, agent = key.partition(".")
        role = role.replace("-", "_")
        if role not in _ROLES or not name or (agent and role not in ("action", "reward")):
            raise DrmgError(f"--column takes ROLE=NAME, where ROLE is one of {', '.join(_ROLES)}, not {text!r}")
        names = columns.setdefault(role, {} if agent else [])
        if isinstance(names, dict) != bool(agent) or agent in names:
            raise DrmgError(f"--column {text}: name the agent of every {role} column once, or of none")
        if agent:
            names[agent] = name
        else:
            names.append(name)
    if columns.get("terminated") == ["false"]:
        columns["terminated"] = False
    return columns
