"""DR-NVI (Shi, Mazumdar, Chi, Wierman): sample every row equally, then solve the estimated game."""

from drmg.certificate.empirical_game import likely_moved_rewards
from drmg.model.errors import DrmgError, flag
from drmg.model.policy import Policy
from drmg.planning.backward import FOLLOW
from drmg.planning.passes import full_pass, new_decision, new_valuation, notion_of
from drmg.training.course import Checkpoint, Course, Task
from drmg.training.history import by_agent
from drmg.training.row_counts import RowCounts


def dr_nvi(task: Task, *, stationary: bool | None = None, noisy_rewards: bool = False) -> Course:
    """Yields the result each time that the draws of a row have doubled."""
    task.refuse_target()
    drawn_rows = RowCounts(task.sampler, stationary=stationary, noisy=flag("noisy_rewards", noisy_rewards))
    layout, each = drawn_rows.problem.layout, task.budget // drawn_rows.rows
    if each == 0:
        raise DrmgError(f"dr-nvi draws from every row, so it needs at least {drawn_rows.rows:,} samples here")
    decision = new_decision(notion_of(task.equilibrium, layout), [FOLLOW], solved_track=0)
    for halvings in reversed(range(each.bit_length())):
        drawn_rows.take_equally((each >> halvings) * drawn_rows.rows - drawn_rows.counts.samples)
        estimate = new_valuation(
            layout,
            drawn_rows.counts.rows(drawn_rows.rows),
            task.ball,
            task.sampler.discount,
            moved=likely_moved_rewards(drawn_rows.problem, drawn_rows.counts, task.ball),
        )
        plan = full_pass(layout, estimate, decision)
        values = task.sampler.initial @ plan.values[0]
        yield Checkpoint(Policy(layout, plan.support), by_agent("estimate", layout.agents, values))
