"""f-MORNAVI in plain NumPy on dense counts, from the formulas. The stage solver is passed in."""

import numpy as np
import oracles


def tv_worst(estimate, values, radius):
    """(rows,): take `radius` from the best states and give it to the worst."""
    order = np.argsort(-values)
    sorted_mass = estimate[:, order]
    kept = np.minimum(sorted_mass, np.maximum(np.cumsum(sorted_mass, axis=1) - radius, 0))
    return kept @ values[order] + radius * values.min()


def kl_worst(estimate, values, radius):
    return np.array([oracles.kl_by_root(row, values, radius) for row in estimate])


def plan(counts, rewards, kind, radius, episodes, scale, solve_stages):
    """counts (H, S, A, S) and rewards (m, S, A) in [0, 1], with joint actions flattened.

    `solve_stages` maps payoffs (S, m, A) and the step to (S, A). Returns the policy, Q̄ and Q̲.
    """
    horizon, states, actions, _ = counts.shape
    log_term = np.log(states**2 * actions * horizon**2 * episodes**1.5 / 0.05)
    upper, lower = np.zeros((2, len(rewards), states))
    policy, (high, low) = np.zeros(counts.shape[:3]), np.zeros((2, horizon, *rewards.shape))
    for step in reversed(range(horizon)):
        rows = counts[step].reshape(-1, states)
        seen, visits = rows.any(axis=1), np.maximum(rows.sum(axis=1), 1)
        estimate = np.where(seen[:, None], rows / visits[:, None], 1 / states)
        for agent, paid in enumerate(rewards.reshape(len(rewards), -1)):
            if kind == "tv":
                middle = (upper[agent] + lower[agent]) / 2
                variance = np.maximum(estimate @ middle**2 - (estimate @ middle) ** 2, 0)
                bonus = np.sqrt(log_term * variance / visits) + 2 * estimate @ (upper[agent] - lower[agent]) / horizon
                bonus += horizon**2 * states * log_term / visits
            else:
                rarest = np.where(estimate > 0, estimate, 1).min(axis=1)
                bonus = 2 * horizon / radius * np.sqrt(log_term / (visits * rarest))
            bonus = np.where(seen, scale * (bonus + episodes**-0.5), np.inf)
            worst = tv_worst if kind == "tv" else kl_worst
            high[step, agent].flat = np.minimum(paid + worst(estimate, upper[agent], radius) + bonus, horizon)
            low[step, agent].flat = np.maximum(paid + worst(estimate, lower[agent], radius) - bonus, 0)
        policy[step] = solve_stages(high[step].swapaxes(0, 1), step)
        upper, lower = (policy[step] * high[step]).sum(axis=2), (policy[step] * low[step]).sum(axis=2)
    return policy, high, low
