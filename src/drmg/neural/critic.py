"""The critic: the mean and the shape of reward + next value, for each joint action and agent, and from those Q."""

import numpy as np
import torch
from torch import Tensor, nn

from drmg.kernels.arrays import Floats, floats
from drmg.model.vectors import JointActions
from drmg.neural.networks import JointHead, Trunk, features_of
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.quantiles import worst_losses

# A quantile stands for each of these stretches of probability. They are finer where a ball looks: at the low end.
_EDGES = np.array([0, 0.02, 0.08, 0.2, 0.4, 0.6, 0.8, 0.93, 1])
_CHANCES = np.diff(_EDGES)
# The share of the way that the scale of the targets moves in one round.
_DRIFT = 0.05


class Critic(nn.Module):
    """Its outputs are in units of the targets' `spread`, and its means are measured from their `centre`."""

    centre: Tensor
    spread: Tensor
    levels: Tensor

    def __init__(self, trunk: Trunk, inputs: int, joint_actions: JointActions, ball: Ball, radii: Floats) -> None:
        super().__init__()
        self.ball = ball
        self.radii = radii
        self.deterministic = False
        self.trunk = trunk(inputs)
        features = features_of(self.trunk, inputs)
        self.means = JointHead(features, joint_actions, len(radii))
        self.rewards = JointHead(features, joint_actions, len(radii))  # what moved mass still earns
        self.shapes = JointHead(features, joint_actions, len(radii) * len(_CHANCES))
        self.register_buffer("centre", torch.zeros(len(radii)))
        self.register_buffer("spread", torch.zeros(len(radii)))
        self.register_buffer("levels", torch.tensor(_EDGES[:-1] + _CHANCES / 2, dtype=torch.float32), persistent=False)

    @property
    def _moves_mass(self) -> bool:
        return bool(self.radii.any() and self.ball.may_leave_support)

    @property
    def _has_shape(self) -> bool:
        """Where nothing is random, any spread would be the network's own error, and the ball would feed on that."""
        return bool(self.radii.any()) and not self.deterministic

    @torch.no_grad()
    def q_values(
        self, inputs: Tensor, floors: tuple[Floats, Floats], choices: Tensor | None = None
    ) -> tuple[Floats, Floats]:
        """The robust Q-values (states, agents, joint actions), and the plain means.

        Moved mass earns the less of the `floors` (states, agents): the first with the row's own reward, or the second.
        """
        features = self.trunk(inputs)
        centre, spread = (_array(each).astype(float)[:, None] for each in (self.centre, self.spread))
        means = floats(centre + spread * _array(self.means(features, choices)))
        if not (self._has_shape or self._moves_mass):
            return means, means
        # (agents, quantiles, states × joint actions)
        shapes = np.zeros((len(self.radii), len(_CHANCES), means[:, 0].size), np.float32)
        if self._has_shape:
            shapes = _array(self.shapes(features, choices).transpose(0, 1)).reshape(shapes.shape)
        state, landing = ((each[..., None] - means) / np.maximum(spread, 1e-300) for each in floors)
        moved = np.minimum(state + _array(self.rewards(features, choices)), landing) if self._moves_mass else state
        robust = means.copy()
        for agent in np.flatnonzero(self.radii):
            # The mean is fitted better than the quantiles are, so only their shape counts.
            loss = worst_losses(self.ball, self.radii[agent], _CHANCES, shapes[agent], moved[:, agent].ravel())
            robust[:, agent] += spread[agent] * loss.reshape(len(means), -1)
        return robust, means

    @torch.no_grad()
    def follow(self, targets: Tensor) -> None:
        """Move the scale of the outputs towards that of the targets, and leave every prediction as it is."""
        rate = torch.where(self.spread > 0, _DRIFT, 1.0)
        centre = self.centre + rate * (targets.mean(dim=0) - self.centre)
        spread = self.spread + rate * (targets.std(dim=0) + 1e-4 * targets.abs().mean(dim=0) - self.spread)
        unit = torch.where(spread > 0, spread, 1.0)
        for head in (self.means, self.rewards, self.shapes):
            for each in (head.weights, head.biases):
                each.view(len(self.radii), -1).mul_((self.spread / unit)[:, None])
        self.means.biases[:, 0] += (self.spread > 0) * (self.centre - centre) / unit
        self.centre.copy_(centre)
        self.spread.copy_(spread)

    def loss(self, inputs: Tensor, choices: Tensor, targets: Tensor, later: Tensor, rewards: Tensor) -> Tensor:
        """`later` corrects the means alone, since the ball acts on one step's luck."""
        unit = torch.where(self.spread > 0, self.spread, 1.0)
        features = self.trunk(inputs)
        errors = (targets - self.centre) / unit - self.means(features, choices)[..., 0]
        loss: Tensor = (errors + later / unit).square().mean()
        if self._moves_mass:
            loss = loss + (rewards / unit - self.rewards(features, choices)[..., 0]).square().mean()
        if self._has_shape:
            above = errors.detach()[..., None] - self.shapes(features, choices).view(*errors.shape, -1)
            pinball = above * (self.levels - (above < 0).float())
            loss = loss + 2 * loss.detach().sqrt() * pinball.mean()
        return loss


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.contiguous().cpu().numpy()
