"""Solving one stage game from Python."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from drmg.equilibria.equilibrium import equilibrium as stage_equilibrium
from drmg.equilibria.stage import NOTIONS, StageScratch, new_stage_scratch, stage_at
from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import entry_for, kernel
from drmg.model import limits
from drmg.model.errors import DrmgError, one_of
from drmg.model.layout import Layout
from drmg.model.stages import Stages

_LARGEST = limits.LARGEST_REWARD


def solve_stage(payoffs: ArrayLike, equilibrium: str = "cce") -> Floats:
    """The joint distribution (A1..Am) of an equilibrium of a one-shot game with payoffs (m, A1..Am).

    It is the "cce" or "ce" of highest total payoff, or a "nash" equilibrium: the best pure one if there is one.
    """
    try:
        table = np.asarray(payoffs, np.float64)
        solver = _solver(table.shape, equilibrium, threading.get_ident())
    except (TypeError, ValueError) as error:
        if isinstance(error, DrmgError):
            raise
        raise DrmgError("payoffs must be a rectangular array of numbers, and equilibrium a name") from None
    joint = np.zeros(table.shape[1:])
    if not solver(table.ravel(), joint.ravel()):
        place = tuple(np.argwhere(~(np.abs(table) <= _LARGEST))[0].tolist())
        raise DrmgError(f"payoffs{list(place)} is {table[place]}, but must be a finite number within ±{_LARGEST:g}")
    return joint


@lru_cache(maxsize=32)
def _solver(shape: tuple[int, ...], equilibrium: str, thread: int) -> Callable[[Floats, Floats], bool]:
    """Tables and scratch memory are kept for each shape and thread: making them costs more than solving."""
    notion = NOTIONS[one_of("equilibrium", equilibrium, NOTIONS)]
    if len(shape) < 2 or shape[0] != len(shape) - 1 or 0 in shape:
        raise DrmgError(f"payoffs must have shape (m, A1..Am) for m agents, not {shape}")
    stages = Layout.from_masks(
        horizon=1,
        states=range(1),
        agents=[str(agent) for agent in range(shape[0])],
        actions=[range(count) for count in shape[1:]],
        terminal=np.zeros(1, bool),
    ).stages
    fixed = (stages, new_stage_scratch(stages, notion, solving=True), notion, np.zeros(stages.table.share.shape))
    return partial(entry_for(_solve, *fixed, np.zeros(1), np.zeros(1)), *fixed)


@kernel
def _solve(stages: Stages, scratch: StageScratch, notion: int, payoffs: Floats, given: Floats, joint: Floats) -> bool:
    size = len(joint)
    for agent in range(len(payoffs)):
        for row in range(size):
            payoffs[agent, row] = given[agent * size + row]
            if not abs(payoffs[agent, row]) <= _LARGEST:
                return False
    stage = stage_at(stages, 0, 0, 0)
    for entry in range(stage_equilibrium(stages, stage, notion, payoffs, payoffs, payoffs, False, size, scratch)):
        joint[scratch.choice[entry]] = scratch.probability[entry]
    return True
