"""How the algorithms of a comparison are not on equal terms, and what would put them there."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_ACCESS = {
    "online": "playing episodes",
    "generative": "drawing from any state and joint action",
    "offline": "reading a log",
}
_SHARING = {True: "shared", False: "kept apart"}
_UNSTATED = "not stated"


def unequal_terms(runs: pd.DataFrame) -> list[str]:
    """A few sentences for each way in which the algorithms differ, among finished runs that are shown together.

    >>> import pandas as pd
    >>> runs = pd.DataFrame({"algorithm": ["A", "B"], "status": "done", "access": "online", "told": "the actions"})
    >>> runs = runs.assign(shares_counts=True, takes_stationary=True, budget=[100, 200])
    >>> unequal_terms(runs)[0].partition(". ")[0]
    'Budgets differ: 100 episodes (A); 200 episodes (B)'
    """
    runs = runs[runs["status"] == "done"]
    if runs["algorithm"].nunique() < 2:
        return []
    sentences = []
    if listed := _differences(runs, runs["access"].map(_ACCESS)):
        sentences.append(
            f"Access to the game differs: {listed}. A sample is worth more where the learner can choose it. "
            "For equal terms, compare algorithms with the same access."
        )
    if listed := _differences(runs, runs["shares_counts"].map(_SHARING)):
        sentences.append(
            f"Counts across the steps of an episode differ: {listed}. Sharing gives each estimate up to the horizon "
            f"times as much data. {_how_to_share_alike(runs)}"
        )
    if listed := _differences(runs, runs["told"]):
        sentences.append(
            f"They are told different things before any data: {listed}. That follows from the access and the kind of "
            "game. For equal terms, compare algorithms with the same access, or give the game as a live environment."
        )
    if runs["told"].isna().any():
        sentences.append(
            "Some runs are from a release that did not record what they were told, or whether their steps shared "
            "counts, so the terms may differ. To see them, sweep into a new folder."
        )
    if listed := _budget_differences(runs):
        sentences.append(f"Budgets differ: {listed}. For equal terms, read the curves at the same number of samples.")
    return sentences


def _how_to_share_alike(runs: pd.DataFrame) -> str:
    sharing = runs["shares_counts"]
    settable = runs["takes_stationary"].fillna(False)
    steps = []
    for wanted in (False, True):
        others = sharing.notna() & (sharing != wanted).fillna(False)
        if others.any() and settable[others].all():
            steps.append(f"stationary = {str(wanted).lower()} for {_names(runs.loc[others, 'algorithm'])}")
    advice = [f"For equal terms, set {', or '.join(steps)}."] if steps else []
    if not steps and sharing.nunique() > 1:
        advice.append("No setting makes them alike.")
    if (sharing.isna() & runs["told"].notna()).any():
        advice.append("An algorithm of your own states it in its attribute shares_counts.")
    return " ".join(advice)


def _budget_differences(runs: pd.DataFrame) -> str:
    largest = runs.groupby("algorithm", observed=True)["budget"].transform("max")
    units = runs["access"].map(lambda access: " samples" if access == "generative" else " episodes")
    budgets = largest.map("{:,}".format) + units
    return _differences(runs, budgets.where(largest > 0, "its own default or log"))


def _differences(runs: pd.DataFrame, terms: pd.Series) -> str:
    """Each term with its algorithms, or nothing if every algorithm has the same ones."""
    terms = terms.astype(object).where(terms.notna(), _UNSTATED)
    if len({frozenset(own) for _, own in terms.groupby(runs["algorithm"], observed=True)}) < 2:
        return ""
    return "; ".join(f"{term} ({_names(names)})" for term, names in runs["algorithm"].groupby(terms, sort=False))


def _names(algorithms: Iterable[object]) -> str:
    # Labels often hold commas.
    return " and ".join(map(str, dict.fromkeys(algorithms)))
