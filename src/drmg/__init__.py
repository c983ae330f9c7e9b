"""Learn, solve and check distributionally robust Markov games."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, because importing Numba takes longer than `drmg --help` may.
_HOMES = {
    "ReplayPolicy": "model.replay",
    "MixturePolicy": "model.mixture",
    "FictitiousTV": "uncertainty.fictitious_tv",
    "learn_generative": "learners.generative",
    "Simulator": "model.simulator",
    "Ball": "uncertainty.ball",
    "ChiSquare": "uncertainty.chi_square",
    "Contamination": "uncertainty.contamination",
    "CountGame": "model.count_game",
    "DrmgError": "model.errors",
    "KL": "uncertainty.kl",
    "Certificate": "planning.certificate",
    "Learner": "learners.certified",
    "Run": "learners.run",
    "load": "io.saving",
    "save": "io.saving",
    "LinearGame": "model.linear_game",
    "LinearPolicy": "planning.linear_policy",
    "stress": "planning.stress",
    "load_game": "io.loading",
    "load_policy": "io.loading",
    "learn": "learners.learning",
    "MarkovGame": "model.game",
    "load_results": "experiments.store",
    "report": "experiments.reporting",
    "reproduce": "experiments.reproducing",
    "sweep": "experiments.sweeping",
    "Policy": "model.policy",
    "TV": "uncertainty.tv",
    "certify": "learners.certifying",
    "learn_offline": "learners.offline",
    "play": "learners.playing",
    "evaluate": "planning.evaluation",
    "solve": "planning.solution",
    "write_table": "io.tables",
    "solve_stage": "equilibria.one_stage",
}
__all__ = [
    "KL",
    "TV",
    "Ball",
    "Certificate",
    "ChiSquare",
    "Contamination",
    "CountGame",
    "DrmgError",
    "FictitiousTV",
    "Learner",
    "LinearGame",
    "LinearPolicy",
    "MarkovGame",
    "MixturePolicy",
    "Policy",
    "ReplayPolicy",
    "Run",
    "Simulator",
    "certify",
    "evaluate",
    "learn",
    "learn_generative",
    "learn_offline",
    "load",
    "load_game",
    "load_policy",
    "load_results",
    "play",
    "report",
    "reproduce",
    "save",
    "solve",
    "solve_stage",
    "stress",
    "sweep",
    "write_table",
]

if TYPE_CHECKING:
    from drmg.equilibria.one_stage import solve_stage
    from drmg.experiments.reporting import report
    from drmg.experiments.reproducing import reproduce
    from drmg.experiments.store import load_results
    from drmg.experiments.sweeping import sweep
    from drmg.io.loading import load_game, load_policy
    from drmg.io.saving import load, save
    from drmg.io.tables import write_table
    from drmg.learners.certified import Learner
    from drmg.learners.certifying import certify
    from drmg.learners.generative import learn_generative
    from drmg.learners.learning import learn
    from drmg.learners.offline import learn_offline
    from drmg.learners.playing import play
    from drmg.learners.run import Run
    from drmg.model.count_game import CountGame
    from drmg.model.errors import DrmgError
    from drmg.model.game import MarkovGame
    from drmg.model.linear_game import LinearGame
    from drmg.model.mixture import MixturePolicy
    from drmg.model.policy import Policy
    from drmg.model.replay import ReplayPolicy
    from drmg.model.simulator import Simulator
    from drmg.planning.certificate import Certificate
    from drmg.planning.evaluation import evaluate
    from drmg.planning.linear_policy import LinearPolicy
    from drmg.planning.solution import solve
    from drmg.planning.stress import stress
    from drmg.uncertainty.ball import Ball
    from drmg.uncertainty.chi_square import ChiSquare
    from drmg.uncertainty.contamination import Contamination
    from drmg.uncertainty.fictitious_tv import FictitiousTV
    from drmg.uncertainty.kl import KL
    from drmg.uncertainty.tv import TV


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'drmg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"drmg.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
