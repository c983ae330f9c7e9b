"""Copies of a live environment whose luck is their own."""

import gc
import random
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from drmg.model.environment import Environment


def made_from(source: Any) -> Any:
    """What a factory makes. Anything else stands for itself."""
    is_factory = isinstance(source, type) or (callable(source) and not isinstance(source, Environment))
    return source() if is_factory else source


def independent_copy(source: Any, seed: int) -> Environment:
    """The environment, with fresh entropy in every random generator that it holds and in the global ones.

    Copies of one that ignores `reset`'s seed would otherwise all draw the same numbers, and the certificate would
    count each draw many times. One that obeys the seed is not affected.
    """
    environment: Environment = made_from(source)
    # Whatever it builds on first use, such as a map, must be the same in every copy.
    environment.reset(seed)
    random.seed()
    np.random.seed()  # noqa: NPY002
    waiting: list[Any] = [environment]
    met = {id(environment)}
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, np.random.BitGenerator):
            thing.state = type(thing)().state
        elif isinstance(thing, random.Random):
            thing.seed()
        elif not isinstance(thing, type | ModuleType | FunctionType):
            fresh = {id(part): part for part in gc.get_referents(thing) if id(part) not in met}
            met.update(fresh)
            waiting += fresh.values()
    return environment
