"""The parts of the critic, which predicts each joint action's one-step target, and of the actor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from drmg.model.errors import DrmgError
from drmg.model.network_policy import Singles
from drmg.model.vectors import JointActions

Trunk = Callable[[int], nn.Module]

WIDTH = 128
# A head that would need more outputs has only parts for the agents' own actions.
_MOST_OUTPUTS = 600


def plain_trunk(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())


def normalised_trunk(inputs: int) -> nn.Module:
    layers = ((nn.Linear(width, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU()) for width in (inputs, WIDTH))
    return nn.Sequential(*(part for layer in layers for part in layer))


def features_of(trunk: object, inputs: int) -> int:
    """How many a user's network gives."""
    features = trunk(torch.zeros(2, inputs)) if isinstance(trunk, nn.Module) else None
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
        raise DrmgError("network(n) must give a torch.nn.Module that turns inputs (batch, n) into (batch, features)")
    return features.shape[1]


class JointHead(nn.Module):
    """Some numbers for each joint action: a part for the state, one for each agent's action, and one for them together.

    What one joint action teaches thus carries over to the others that share its parts.
    """

    design: Tensor  # (joint actions, parts)

    def __init__(self, features: int, joint_actions: JointActions, channels: int, *, together: bool = True) -> None:
        super().__init__()
        parts = [np.ones((1, joint_actions.count)), joint_actions.parts]
        if together and len(joint_actions.options) > 1 and joint_actions.count * channels <= _MOST_OUTPUTS:
            parts.append(0.5 * np.eye(joint_actions.count))
        self.register_buffer("design", torch.tensor(np.vstack(parts).T, dtype=torch.float32), persistent=False)
        self.weights = nn.Parameter(torch.zeros(channels, self.design.shape[1], features))
        self.biases = nn.Parameter(torch.zeros(channels, self.design.shape[1]))

    def forward(self, features: Tensor, choices: Tensor | None = None) -> Tensor:
        """(n, channels, joint actions). With `choices`, the last axis holds only each state's own."""
        parts = nn.functional.linear(features, self.weights.flatten(0, 1), self.biases.flatten())
        parts = parts.view(len(features), *self.biases.shape)
        if choices is None:
            return parts @ self.design.T
        return (parts * self.design[choices][:, None]).sum(dim=2, keepdim=True)


class Actor(nn.Module):
    """Unless the agents act `together`, each chooses independently."""

    def __init__(self, inputs: int, joint_actions: JointActions, *, together: bool = True) -> None:
        super().__init__()
        self.trunk = plain_trunk(inputs)
        self.head = JointHead(WIDTH, joint_actions, 1, together=together)

    def forward(self, inputs: Tensor, allowed: Tensor) -> Any:
        """(n, joint actions): the logarithms of their chances."""
        return torch.where(allowed, self.head(self.trunk(inputs))[:, 0], -1e9).log_softmax(dim=1)

    @torch.no_grad()
    def layers(self) -> tuple[tuple[Singles, Singles], ...]:
        """The weights and biases, as `NetworkPolicy` takes them."""
        head = self.head
        pairs: list[Any] = [(each.weight, each.bias) for each in self.trunk.children() if isinstance(each, nn.Linear)]
        pairs.append((head.design @ head.weights[0], head.design @ head.biases[0]))
        return tuple((weights.T.cpu().numpy().copy(), biases.cpu().numpy().copy()) for weights, biases in pairs)
