"""Run the tests that need no torch on each other supported Python. CI installs those that are missing."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
IN_CI = os.environ.get("CI") == "true"

TESTS = [
    "tests/core/test_signatures.py",
    "tests/core/test_statistics.py",
    "tests/music",
    "tests/package/test_imports.py",
    "tests/plugin/test_setup.py",
    "tests/runners",
    "tests/schema",
    "tests/specs",
    "tests/test_magenta_examples.py",
]
REQUIREMENTS = [
    *(each for each in PROJECT["dependencies"] if not each.startswith("torch")),
    *PROJECT["optional-dependencies"]["music"],
    *PROJECT["optional-dependencies"]["dask"],
    "hypothesis",
    "omegaconf",
    "pytest>=9",
]


def other_versions() -> list[str]:
    supported = re.findall(r"Python :: (3\.\d+)", "\n".join(PROJECT["classifiers"]))
    return [each for each in supported if each != f"{sys.version_info.major}.{sys.version_info.minor}"]


def candidates(version: str) -> Iterator[Path]:
    if on_path := shutil.which(f"python{version}"):
        yield Path(on_path)
    if shutil.which("pyenv"):
        root = subprocess.run(["pyenv", "root"], capture_output=True, text=True).stdout.strip()
        yield from sorted(Path(root).glob(f"versions/{version}.*/bin/python{version}"))
    if IN_CI and shutil.which("micromamba"):
        prefix = ROOT / ".venv" / f"conda-python{version}"
        create = ["create", "--yes", "--quiet", "--prefix", str(prefix), "--channel", "conda-forge"]
        if subprocess.run(["micromamba", *create, f"python={version}"]).returncode == 0:
            yield prefix / "bin" / f"python{version}"


def works(python: Path) -> bool:
    # A shim exists even where its version is switched off, and Debian ships ensurepip apart.
    return subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0


def run_tests(version: str, found: Path | None) -> tuple[bool, str]:
    """Whether nothing failed, and the output."""
    if found is None and IN_CI:
        return False, "It is neither on the PATH nor under pyenv, and micromamba did not install it.\n"
    if found is None:
        return True, "Skipped: it is neither on the PATH nor under pyenv.\n"
    environment = ROOT / ".venv" / f"python{version}"
    python = environment / "bin" / "python"
    commands: list[list[str | Path]] = [
        [found, "-m", "venv", "--without-pip", environment],
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", *REQUIREMENTS],
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *TESTS],
    ]
    output = ""
    for command in commands:
        done = subprocess.run(
            command,
            cwd=ROOT,
            # Compiling only what is imported, once, is quicker than compiling all that is installed.
            env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        output += done.stdout
        if done.returncode:
            return False, output
    return True, output


def main() -> None:
    versions = other_versions()
    pythons = [next(filter(works, candidates(version)), None) for version in versions]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(run_tests, versions, pythons))
    for version, (_, output) in zip(versions, results, strict=True):
        print(f"== Python {version}\n{output}")
    sys.exit(0 if all(passed for passed, _ in results) else 1)


if __name__ == "__main__":
    main()
