"""The lines of a run's history. docs/algorithms.md lists the columns."""

from collections.abc import Callable, Sequence

from drmg.kernels.arrays import Floats
from drmg.planning.evaluation import Evaluation

Line = dict[str, float]
# Told the budget spent so far, the whole budget, and the latest line.
Progress = Callable[[int, int, Line], None]


def by_agent(name: str, agents: Sequence[str], values: Floats) -> Line:
    return {f"{name}_{agent}": float(value) for agent, value in zip(agents, values, strict=True)}


def exact_figures(check: Evaluation) -> Line:
    return {"gap": check.gap, **by_agent("value", check.game.agents, check.values)}


def proved_figures(agents: Sequence[str], gap: float, values: Floats) -> Line:
    return {"certificate": gap, **by_agent("guarantee", agents, values)}


def without_proofs(history: list[Line]) -> list[Line]:
    """The history less its `proved_figures`, which a contradiction has voided."""
    proved = ("certificate", "guarantee_")
    return [{name: each for name, each in line.items() if not name.startswith(proved)} for line in history]
