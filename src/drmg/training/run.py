"""The result of any learning algorithm."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from drmg.certificate.statement import Certificate, rounded_up
from drmg.planning.evaluation import AnyPolicy
from drmg.uncertainty.ball import Ball

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    policy: AnyPolicy  # a Policy, except from q-ftrl, v-learning and dr-cce-lsi
    certificate: Certificate | None  # None for algorithms that prove nothing
    history: "pd.DataFrame"  # one line a checkpoint; docs/algorithms.md lists the columns
    episodes: int
    samples: int  # transitions drawn or read
    algorithm: str
    ball: Ball
    equilibrium: str
    stopped: str  # "target", "budget", "interrupted" or "contradiction"
    settings: dict[str, Any] = field(default_factory=dict)  # the other arguments that made it
    log: "pd.DataFrame | None" = None  # every step taken in a live environment
    memory: dict[str, Any] = field(default_factory=dict)  # what resuming needs

    def __repr__(self) -> str:
        proved = f", gap at most {rounded_up(self.certificate.gap)}" if self.certificate else ""
        spent = f"{self.episodes:,} episodes" if self.episodes else f"{self.samples:,} samples"
        return f"<Run of {self.algorithm} under {self.ball!r}: {spent}{proved}>"
