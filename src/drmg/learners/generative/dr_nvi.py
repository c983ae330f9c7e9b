"""DR-NVI (Shi, Mazumdar, Chi, Wierman): sample every row equally, then solve the estimated game."""

from drmg.learners.generative.course import Checkpoint, Course, Task
from drmg.learners.generative.survey import Survey
from drmg.learners.history import by_agent
from drmg.model.errors import DrmgError, flag
from drmg.model.policy import Policy
from drmg.planning.backward import FOLLOW
from drmg.planning.knowledge import likely_moved_rewards
from drmg.planning.passes import full_pass, new_decision, new_valuation, notion_of


def dr_nvi(task: Task, *, stationary: bool | None = None, noisy_rewards: bool = False) -> Course:
    """Yields the result each time that the draws of a row have doubled."""
    task.refuse_target()
    survey = Survey(task.sampler, stationary=stationary, noisy=flag("noisy_rewards", noisy_rewards))
    layout, each = survey.briefing.layout, task.budget // survey.rows
    if each == 0:
        raise DrmgError(f"dr-nvi draws from every row, so it needs at least {survey.rows:,} samples here")
    decision = new_decision(notion_of(task.equilibrium, layout), [FOLLOW], solved_track=0)
    for halvings in reversed(range(each.bit_length())):
        survey.take_equally((each >> halvings) * survey.rows - survey.counts.samples)
        estimate = new_valuation(
            layout,
            survey.counts.rows(survey.rows),
            task.ball,
            task.sampler.discount,
            moved=likely_moved_rewards(survey.briefing, survey.counts, task.ball),
        )
        plan = full_pass(layout, estimate, decision)
        values = task.sampler.initial @ plan.values[0]
        yield Checkpoint(Policy(layout, plan.support), by_agent("estimate", layout.agents, values))
