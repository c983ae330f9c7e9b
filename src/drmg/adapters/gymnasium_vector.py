"""A Gymnasium vector environment, whose copies play their episodes side by side."""

from collections.abc import Sequence
from typing import Any

from drmg.adapters.extras import optional
from drmg.model.errors import DrmgError


class VectorCopies:
    """Each copy's own results. Used as a plain environment, it is the first copy."""

    def __init__(self, envs: Any) -> None:
        self._vector = optional("gymnasium").vector
        mode = envs.metadata.get("autoreset_mode", self._vector.AutoresetMode.NEXT_STEP)
        if mode != self._vector.AutoresetMode.NEXT_STEP:
            raise DrmgError(f"a vector environment must reset in its next step, as by default, and not by {mode}")
        self._envs = envs
        self.count: int = envs.num_envs
        self.action_space = envs.single_action_space
        self.spec = envs.spec
        self.unwrapped = envs.unwrapped

    def reset_all(self, seeds: Sequence[int]) -> list[Any]:
        separate = isinstance(self.unwrapped, self._vector.SyncVectorEnv | self._vector.AsyncVectorEnv)
        padded = [*seeds, *[seeds[0]] * (self.count - len(seeds))]
        observations, infos = self._envs.reset(seed=padded if separate else seeds[0])
        return list(zip(self._each(observations), self._infos(infos), strict=True))

    def step_all(self, actions: Sequence[Any]) -> list[Any]:
        utils = self._vector.utils
        batch = utils.concatenate(self.action_space, actions, utils.create_empty_array(self.action_space, self.count))
        observations, *results, infos = self._envs.step(batch)
        return list(zip(self._each(observations), *results, self._infos(infos), strict=True))

    def reset(self, *, seed: int) -> Any:
        return self.reset_all([seed])[0]

    def _each(self, observations: Any) -> Any:
        return self._vector.utils.iterate(self._envs.observation_space, observations)

    def _infos(self, infos: Any) -> list[dict[str, Any]]:
        masks = infos.get("action_mask")
        return [{} if masks is None else {"action_mask": masks[copy]} for copy in range(self.count)]
