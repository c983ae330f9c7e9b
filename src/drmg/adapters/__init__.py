"""Games and environments from other libraries, and games exported to them. Each library is imported on first use."""

from drmg.adapters.gymnasium_env import from_gymnasium
from drmg.adapters.keys import state_key
from drmg.adapters.openspiel_game import from_openspiel
from drmg.adapters.pettingzoo_env import from_pettingzoo, to_pettingzoo

__all__ = ["from_gymnasium", "from_openspiel", "from_pettingzoo", "state_key", "to_pettingzoo"]
