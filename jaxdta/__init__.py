"""Calibrate traffic assignment models from link counts, with error bars.

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import time

import lazy_loader

# Source files changed after this may not be the code that runs.
IMPORTED_AT = time.time()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
