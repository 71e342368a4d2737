"""Running with little memory, time or disk."""

import resource
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest

EXTRA_MEBIBYTES = 200
SECONDS = 60

# Libraries reserve much address space, so the cap counts from where the imports leave it.
_CAP = f"""
import resource
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + {EXTRA_MEBIBYTES} * 2**20,) * 2)
"""


def run_capped(imports, code, *arguments):
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    script = "\n".join(["import sys", imports, _CAP, textwrap.dedent(code)])
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, check=False)


@contextmanager
def full_disk(room):
    """Writes fail once a file has `room` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
