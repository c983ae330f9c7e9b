"""Where a run's data come from. A source may hold the true game, so an algorithm gets only a handle on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import count
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from drmg.certificate.statement import Certificate
from drmg.model.errors import DrmgError, whole_number
from drmg.model.game import MarkovGame
from drmg.model.labels import label_text
from drmg.model.layout import Layout
from drmg.model.linear_game import LinearGame
from drmg.model.policy import Policy
from drmg.model.problem import Problem
from drmg.model.replay import ReplayPolicy
from drmg.planning.evaluation import Evaluation, evaluate
from drmg.training.algorithm import NEVER, Algorithm, Memory, Result, Task
from drmg.training.history import Line, exact_figures
from drmg.training.run import Run

if TYPE_CHECKING:
    import pandas as pd

_OPEN: WeakValueDictionary[int, Any] = WeakValueDictionary()
_KEYS = count()


class Handle:
    """It holds a number and nothing else, so no attribute leads from it to a game."""

    __slots__ = ("_key",)

    def __init__(self, source: Source) -> None:
        self._key = next(_KEYS)
        _OPEN[self._key] = source


def source_behind(handle: Handle) -> Any:
    try:
        return _OPEN[handle._key]
    except KeyError:
        raise DrmgError("this source belongs to a run that is over") from None


class Source(ABC):
    """It counts what it hands out, and judges results where it holds the true game."""

    # What a run's terms call it.
    kind: str
    # Whether the user's own code runs in it. That may be a machine which has to stop at once.
    live = False

    def __init__(self, problem: Problem, rng: np.random.Generator, judged_in: MarkovGame | LinearGame | None) -> None:
        self.problem = problem
        self.rng = rng
        self.judged_in = judged_in
        self.episodes = 0
        self.samples = 0
        self.most = NEVER  # of its own unit; the loop sets it to the budget

    @abstractmethod
    def handle(self) -> Any:
        """What an algorithm's `learn` gets."""

    def begin(self, learner: Any) -> None:  # noqa: B027
        """Get ready for a learner that keeps counts."""

    def offer(self, algorithm: Algorithm, handle: Any, most: int) -> None:
        """Let the algorithm take some more data."""
        algorithm.learn(handle, most)

    def judge(self, result: Result, task: Task) -> Line:
        """The figures of a result that the algorithm cannot give itself."""
        if self.judged_in is None:
            return {}
        figures = exact_figures(self._evaluate(self.judged_in, result.policy, task))
        if result.played is not None:
            figures["played_gap"] = self._evaluate(self.judged_in, result.played, task).gap
        return figures

    def certificate_of(self, algorithm: Algorithm, result: Result) -> Certificate | None:
        return algorithm.certificate_of(result)

    def terms(self) -> dict[str, Any]:
        """What must stay the same when a run is resumed. A list stands for its digest."""
        return {"reward_range": tuple(map(tuple, self.problem.reward_range.T.tolist()))}

    def format_1_terms(self) -> dict[str, Any]:
        """Other forms that some terms had in format 1."""
        return {}

    def memory(self) -> Memory:
        return {"source": {"episodes": self.episodes, "samples": self.samples, "rng": self.rng.bit_generator.state}}

    def restore(self, run: Run) -> None:
        if "source" in run.memory:  # format 1 has none, and its algorithms need none
            saved = run.memory["source"]
            self.episodes = whole_number("episodes", saved["episodes"], 0, NEVER)
            self.samples = whole_number("samples", saved["samples"], 0, NEVER)
            self.rng.bit_generator.state = saved["rng"]

    def must_save(self, episodes_unsaved: int) -> bool:
        """Whether a checkpoint is due, however lately there was one."""
        return False

    def log(self) -> pd.DataFrame | None:
        """The live steps that it has recorded."""
        return None

    def fallback_policy(self) -> Policy | None:
        return None

    def conclude(self) -> None:  # noqa: B027
        """Make the checks that wait until all the data are in."""

    def close(self) -> None:  # noqa: B027
        pass

    @staticmethod
    def _evaluate(game: MarkovGame | LinearGame, policy: Policy, task: Task) -> Evaluation:
        # A result so far is expected to be silent where play has not been.
        played = policy if isinstance(policy, ReplayPolicy) else policy.on(game.layout, quietly=True)
        return evaluate(game, played, task.ball, task.equilibrium)


def layout_terms(layout: Layout) -> dict[str, Any]:
    return {
        "game's states": [list(layout.states), layout.terminal],
        "game's legal actions": [layout.options, layout.legal, layout.headcount],
    }


def game_terms(game: MarkovGame) -> dict[str, Any]:
    terms = layout_terms(game.layout) | {
        "game's transitions": [game.outcome_start, game.next_state, game.probability],
        "game's rewards": [game.reward],
        "start distribution": [game.initial],
    }
    return terms | {"rewards of moved mass": [game.fixed_rewards, *game.impossible]}


def format_1_game_terms(game: MarkovGame) -> dict[str, Any]:
    """Release 0.1.0 held a table's labels as text unless all were whole numbers."""
    states = [label_text(state) for state in game.states]
    actions = tuple(
        own if all(type(each) is int for each in own) else tuple(map(label_text, own)) for own in game.actions
    )
    return {"game's states": [states, game.layout.terminal], "actions": actions}
