"""How much memory there is."""

from functools import cache

import psutil


@cache
def machine_memory() -> int:
    return int(psutil.virtual_memory().total)
