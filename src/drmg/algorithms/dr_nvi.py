"""DR-NVI (Shi, Mazumdar, Chi, Wierman): sample every row equally, then solve the estimated game."""

from drmg.certificate.empirical_game import likely_moved_rewards
from drmg.model.errors import DrmgError, flag
from drmg.model.policy import TabularPolicy
from drmg.planning.backward import FOLLOW
from drmg.planning.bellman import new_decision, notion_of
from drmg.planning.tabular import full_pass, new_valuation
from drmg.training.algorithm import NEVER, Algorithm, Memory, Result, Task
from drmg.training.draws import Draws
from drmg.training.history import by_agent
from drmg.training.row_counts import RowCounts
from drmg.training.run import Run


class DrNvi(Algorithm):
    """It is reviewed each time that the draws of a row have doubled."""

    access = "generative"

    def __init__(self, task: Task, *, stationary: bool | None = None, noisy_rewards: bool = False) -> None:
        super().__init__(task)
        self._drawn = RowCounts(task.problem, stationary=stationary, noisy=flag("noisy_rewards", noisy_rewards))
        self.shares_counts = self._drawn.shared
        rows = self._drawn.rows
        each = task.budget // rows
        if each == 0:
            raise DrmgError(f"dr-nvi draws from every row, so it needs at least {rows:,} samples here")
        self._reviews = [(each >> halvings) * rows for halvings in reversed(range(each.bit_length()))]
        self._decision = new_decision(notion_of(task.equilibrium, task.problem.layout), [FOLLOW], solved_track=0)
        self._schedule(0)

    def learn(self, source: Draws, most: int) -> None:
        self._drawn.take_equally(source, most)

    def result(self) -> Result:
        problem = self._drawn.problem
        counts = self._drawn.counts
        moved = likely_moved_rewards(problem, counts, self.task.ball)
        estimate = new_valuation(
            problem.layout, counts.rows(self._drawn.rows), self.task.ball, problem.discount, moved=moved
        )
        plan = full_pass(problem.layout, estimate, self._decision)
        values = problem.initial @ plan.values[0]
        return Result(TabularPolicy(problem.layout, plan.support), by_agent("estimate", problem.agents, values))

    def review(self, spent: int) -> Result:
        self._schedule(spent)
        return self.result()

    def memory(self) -> Memory:
        return self._drawn.memory()

    def restore(self, run: Run) -> None:
        self._drawn.restore(run.memory)
        self._schedule(run.samples - (run.stopped != "budget"))

    def _schedule(self, spent: int) -> None:
        self.next_review = next((due for due in self._reviews if due > spent), NEVER)
        self.finished = self.next_review == NEVER
