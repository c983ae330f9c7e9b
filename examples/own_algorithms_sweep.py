"""Compare an algorithm and a bonus of your own with the built-in ones: python examples/own_algorithms_sweep.py"""

from own_bonus import variance_bonus
from robust_q_learning import RobustQ

import drmg


def main(out="own-algorithms", episodes=2000, seeds=5, workers=None):
    study = {
        "title": "Your own algorithms beside the built-in ones",
        "games": "general-sum",
        "algorithms": [
            RobustQ,
            {"name": "mornavi", "bonus": variance_bonus, "label": "mornavi, own bonus"},
            {"name": "mornavi", "bonus_scale": 0.03},
            # By default it shares counts across steps, which none of the others does.
            {"name": "certified", "stationary": False},
        ],
        "radii": [0.15, 0.75],
        "episodes": episodes,
        "seeds": seeds,
        # Each policy is kept, and judged in a calmer and in a harsher world than it was learned for.
        "tests": {"radii": [0, 0.9]},
    }
    results = drmg.experiments.sweep(study, out, workers=workers)
    print(results.runs.groupby(["radius", "algorithm"])[["value", "gap"]].mean())
    print("The report is", drmg.experiments.report(out))
    return results


if __name__ == "__main__":
    main()
