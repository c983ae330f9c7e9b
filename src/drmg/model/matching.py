"""Matching one side's agents with another's, when either may have been through a table."""

import re
from collections.abc import Sequence

from drmg.model.errors import DrmgError


def fold_name(agent: str) -> str:
    return re.sub(r"[\s_]+", "_", agent.lower())


def agent_order(agents: Sequence[str], others: Sequence[str]) -> list[int]:
    """Each agent's place among the others: by name if the names agree, in any letter case, and else in order."""
    if set(agents) == set(others):
        return [others.index(agent) for agent in agents]
    mine, theirs = [fold_name(agent) for agent in agents], [fold_name(agent) for agent in others]
    if len(set(mine)) == len(mine) and sorted(mine) == sorted(theirs):
        return [theirs.index(name) for name in mine]
    if len(mine) != len(theirs) or any(
        a != b and (a in theirs or b in mine) for a, b in zip(mine, theirs, strict=True)
    ):
        raise DrmgError(
            f"the agents {', '.join(agents)} cannot be matched with the different agents {', '.join(others)}"
        )
    return list(range(len(agents)))
