"""Each agent's bandit at one step and state: follow the regularised leader, with low swap regret.

An agent keeps one adviser for each of its actions, and plays the distribution that their advice leaves unchanged
(Blum and Mansour). Each adviser bears the share of a loss that its action had of the play.
"""

import math

from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inline


@inline
def bear_loss(losses: Floats, play: Floats, options: int, taken: int, loss: float, rate: float, floor: float) -> None:
    """Update `losses` (advisers, actions), a weighted mean. `floor` is the implicit exploration, γ."""
    weighted = rate * loss / (play[taken] + floor)
    for adviser in range(options):
        for action in range(options):
            losses[adviser, action] *= 1.0 - rate
        losses[adviser, taken] += play[adviser] * weighted


@inline
def choose_play(losses: Floats, options: int, step_size: float, advice: Floats, play: Floats) -> None:
    """Fill `play`. `advice` is scratch, shaped like `losses`."""
    for adviser in range(options):
        least = math.inf
        total = 0.0
        for action in range(options):
            least = min(least, losses[adviser, action])
        for action in range(options):
            # No advice is ever 0, so the chain has one fixed point.
            advice[adviser, action] = math.exp(max(step_size * (least - losses[adviser, action]), -40.0))
            total += advice[adviser, action]
        for action in range(options):
            advice[adviser, action] /= total
    # Grassmann, Taksar and Heyman's elimination, which never subtracts.
    for last in range(options - 1, 0, -1):
        leaving = 0.0
        for action in range(last):
            leaving += advice[last, action]
        for adviser in range(last):
            advice[adviser, last] /= leaving
            for action in range(last):
                advice[adviser, action] += advice[adviser, last] * advice[last, action]
    play[0] = total = 1.0
    for action in range(1, options):
        play[action] = 0.0
        for adviser in range(action):
            play[action] += play[adviser] * advice[adviser, action]
        total += play[action]
    for action in range(options):
        play[action] /= total
