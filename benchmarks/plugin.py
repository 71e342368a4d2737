"""What the mypy plugin costs.

Runs with and without the plugin take turns. Times are CPU seconds, which other work on the machine
disturbs least, and each figure is a ratio of medians.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.timing import in_turn

EXAMPLES = Path(__file__).parent.parent / "examples"
EDITED = "upt_by_hand.py"
LENGTHS = (0, 50, 100, 200)
CHAINS = 20
REPEATS = 3
RECHECKS = 41

CHAIN_PRELUDE = """\
from typing import TypedDict
from jaxtyping import Float32
from torch import Tensor
from typedflow import source
from typedflow.stages import PointSampling, RenameKeys

class Cloud(TypedDict):
    position: Float32[Tensor, "n 3"]
    key0: Float32[Tensor, "n 1"]
"""

_edits = count()


def cpu_seconds(folder: Path, contender: str, target: str) -> float:
    options = [f"--config-file={contender}.ini", f"--cache-dir=.{contender}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "mypy", *options, target]
    # An installed package has its bytecode, which a checkout may be forbidden to write.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / ".bytecode")}
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode:
        raise SystemExit(f"mypy refuses the benchmark's program:\n{result.stdout}{result.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cold(folder: Path, contender: str) -> float:
    shutil.rmtree(folder / f".{contender}", ignore_errors=True)
    return cpu_seconds(folder, contender, EDITED)


def after_an_edit(folder: Path, contender: str, target: str) -> float:
    with (folder / target).open("a") as file:
        file.write(f"# edit {next(_edits)}\n")
    return cpu_seconds(folder, contender, target)


def chains_of(length: int) -> str:
    """Several chains, so that their time stands out from mypy's start."""
    stages = [
        f'RenameKeys({{"key{step // 2}": "key{step // 2 + 1}"}})'
        if step % 2
        else f'PointSampling(("position", "key{step // 2}"), 64)'
        for step in range(length)
    ]
    chain = "\n    >> ".join(["source(Cloud)", *stages])
    return CHAIN_PRELUDE + "".join(f"chain{number} = (\n    {chain}\n)\n" for number in range(CHAINS))


def report(work: str, times: Mapping[str, float]) -> None:
    ratio = times["plugin"] / times["plain"]
    print(f"{work}: {times['plugin']:.2f} s / {times['plain']:.2f} s = {ratio:.2f}")


def report_chains(folder: Path) -> None:
    for length in LENGTHS:
        (folder / f"chain{length}.py").write_text(chains_of(length))
    runs = {
        f"{contender}{length}": partial(after_an_edit, folder, contender, f"chain{length}.py")
        for length in LENGTHS
        for contender in ("plain", "plugin")
    }
    times = in_turn(runs, REPEATS)
    for contender in ("plain", "plugin"):
        each = {n: (times[f"{contender}{n}"] - times[f"{contender}0"]) / (n * CHAINS) for n in LENGTHS[1:]}
        shown = ", ".join(f"{seconds * 1000:.2f} ms at {length}" for length, seconds in each.items())
        growth = each[LENGTHS[-1]] / each[LENGTHS[1]]
        print(f"Time per stage, {contender}: {shown}; longest / shortest = {growth:.2f} (1 is linear)")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for example in EXAMPLES.glob("upt_*.py"):
            shutil.copy(example, folder)
        settings = "[mypy]\nstrict = True\nfollow_imports = silent\n"
        (folder / "plain.ini").write_text(settings)
        (folder / "plugin.ini").write_text(settings + "plugins = typedflow.mypy\n")
        cpu_seconds(folder, "plugin", "--command=pass")
        contenders = ("plain", "plugin")
        report("Cold run", in_turn({each: partial(cold, folder, each) for each in contenders}, REPEATS))
        edits = {each: partial(after_an_edit, folder, each, EDITED) for each in contenders}
        report("Re-check after an edit", in_turn(edits, RECHECKS))
        report_chains(folder)
