"""The second worker gets its own compiled code, as two that fill one cache can mix up its files."""

import os
from pathlib import Path

if (worker := os.environ.get("PYTEST_XDIST_WORKER", "gw0")) != "gw0":
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).with_name(".pytest_cache") / worker)
