"""Every algorithm by name, with the access and the balls that it takes. Importing this loads none of them."""

import inspect
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

from drmg.model.errors import DrmgError

ENTRY_POINTS = {"online": "drmg.learn", "generative": "drmg.learn_generative", "offline": "drmg.learn_offline"}


class Algorithm(NamedTuple):
    name: str
    access: str  # a key of ENTRY_POINTS
    home: str  # "module:name" within drmg.algorithms
    balls: tuple[str, ...] = ()  # class names; empty for any
    resumable: bool = False

    def load(self) -> Callable[..., Any]:
        module, _, name = self.home.partition(":")
        return getattr(import_module(f"drmg.algorithms.{module}"), name)  # type: ignore[no-any-return]

    def check_options(self, given: Iterable[str], supplied: Iterable[str] = ()) -> None:
        """`supplied` are the keywords that the entry point fills in itself."""
        parameters = inspect.signature(self.load()).parameters.values()
        known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name not in supplied]
        for name in given:
            if name not in known:
                raise DrmgError(f"{self.name} has no setting {name!r}; its settings are {', '.join(known) or 'none'}")


ALGORITHMS = (
    Algorithm("certified", "online", "certified:Learner", resumable=True),
    Algorithm("mornavi", "online", "mornavi:Mornavi", ("TV", "KL"), resumable=True),
    Algorithm("multi-nash-vi", "online", "multi_nash_vi:MultiNashVI", resumable=True),
    Algorithm("v-learning", "online", "v_learning:v_learning", ("KL",)),
    Algorithm("dr-cce-lsi", "online", "dr_cce_lsi:DrCceLsi", ("TV",)),
    Algorithm("certified", "generative", "certified_generative:certified_generative"),
    Algorithm("dr-nvi", "generative", "dr_nvi:dr_nvi"),
    Algorithm("q-ftrl", "generative", "q_ftrl:q_ftrl", ("Contamination", "FictitiousTV")),
    Algorithm("certified", "offline", "certified_offline:certified_offline"),
    Algorithm("p2m2po", "offline", "p2m2po:p2m2po", ("TV", "KL")),
    Algorithm("rtz-vi-lcb", "offline", "rtz_vi_lcb:rtz_vi_lcb", ("TV",)),
)


def find_algorithm(name: object, access: str, ball: object) -> Algorithm:
    named = [each for each in ALGORITHMS if isinstance(name, str) and each.name == name.lower()]
    fitting = [each for each in named if each.access == access]
    if not fitting:
        offered = ", ".join(each.name for each in ALGORITHMS if each.access == access)
        needs = " or ".join(f"{each.access} access ({ENTRY_POINTS[each.access]})" for each in named)
        problem = f"{name} needs {needs}" if named else f"there is no algorithm {name!r}"
        raise DrmgError(f"{problem}; the {access} algorithms are {offered}")
    balls = fitting[0].balls
    if balls and not {kind.__name__ for kind in type(ball).__mro__} & set(balls):
        raise DrmgError(f"{fitting[0].name} takes only {' and '.join(balls)} balls, not {ball!r}")
    if not balls and hasattr(ball, "refusal"):
        raise ball.refusal()
    return fitting[0]
