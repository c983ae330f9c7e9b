"""Learn, solve and check distributionally robust Markov games."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, because importing Numba takes longer than `drmg --help` may.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
