from .reporting import report as report
from .reproducing import reproduce as reproduce
from .store import load_results as load_results
from .sweeping import sweep as sweep
