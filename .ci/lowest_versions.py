"""Run the tests that depend most on other packages with the lowest versions that pyproject.toml allows."""

import re
import site
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
# The tests of tests/aero_data that read or write files.
READING = """
    array_files bad_cases derived geometry layouts meshes public_samples rescaling rows solver_files tables
    write_vtk
"""


class Trial(NamedTuple):
    packages: list[str]
    extras: list[str]
    tests: list[str]


TRIALS = {
    "mypy": Trial(
        packages=["mypy"],
        extras=[],
        tests=["tests/plugin", "tests/analysis", "tests/lsp/test_completion.py", "tests/lsp/test_manual.py"],
    ),
    "readers": Trial(
        packages=["numpy", "psutil", "pydantic", "pyyaml", "scipy"],
        extras=["vtk", "hdf5", "zarr"],
        tests=[
            "tests/formats",
            "tests/cli/test_init.py",
            *(f"tests/aero_data/test_{name}.py" for name in READING.split()),
        ],
    ),
}


def lowest(trial: Trial) -> list[str]:
    required = [each for each in PROJECT["dependencies"] if each.partition(">=")[0] in trial.packages]
    required += [each for extra in trial.extras for each in PROJECT["optional-dependencies"][extra]]
    return sorted({"==".join(re.findall(r"([\w-]+)>=([\d.]+)", each)[0]) for each in required})


def passes(name: str, trial: Trial) -> bool:
    environment = ROOT / ".venv" / f"lowest-{name}"
    python = environment / "bin" / "python"
    venv.create(environment, symlinks=True)
    # Every other package comes from this environment, which the new one lists after its own.
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "parent.pth").write_text("\n".join([str(ROOT), *site.getsitepackages()]), encoding="utf-8")
    print("==", *lowest(trial), flush=True)
    install = ["install", "--quiet", "--no-warn-conflicts", *lowest(trial)]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    tests = ["-m", "pytest", "-q", "--numprocesses", "2", "--dist", "loadfile", *trial.tests]
    return subprocess.run([python, *tests], cwd=ROOT).returncode == 0


if __name__ == "__main__":
    results = [passes(name, TRIALS[name]) for name in sys.argv[1:] or TRIALS]
    sys.exit(0 if all(results) else 1)
