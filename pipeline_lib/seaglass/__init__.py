"""Train models on multivariate time series, privately if need be, and explain them."""

import lazy_loader

__version__ = "0.2.0.dev0"

# The names in __init__.pyi load on first use, so that `seaglass --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
