"""The probabilities of joint actions, where agents play independently within each component of a mixture."""

from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import inline, kernel


@inline
def multiply_out(play: Floats, options: Ints, weight: float, product: Floats) -> int:
    """Fill `product` with `weight` times each joint action's probability, in the order of rows. Returns how many."""
    product[0] = weight
    size = 1
    for agent, count in enumerate(options):
        for earlier in range(size - 1, -1, -1):
            mass = product[earlier]
            for place in range(count):
                product[earlier * count + place] = mass * play[agent, place]
        size *= count
    return size


@kernel
def add_products(weights: Floats, play: Floats, options: Ints, first: Ints, product: Floats, total: Floats) -> None:
    for component, weight in enumerate(weights):
        for state in range(len(options)):
            for choice in range(multiply_out(play[component, state], options[state], weight, product)):
                total[first[state] + choice] += product[choice]
