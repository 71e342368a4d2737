"""Runs mypy with the plugin, and reads what it says."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
UNVERIFIED = "typedflow-unverified"
# Runs with the stand-ins leave these out: one needs the real torch, and four import all of typedflow.aero.
SLOW_CASES = "tensor_code|built_in|forces|predictions|structures"

_LINE = re.compile(
    r"(?P<file>[^:]+):(?P<line>\d+): (?P<severity>error|note): (?P<text>.*?)(?:  \[(?P<code>[\w-]+)\])?"
)


@dataclass(frozen=True, order=True)
class Finding:
    file: str
    line: int
    code: str
    # The error with its notes, line by line.
    message: str


def parse(output):
    findings = []
    for match in filter(None, map(_LINE.fullmatch, output.splitlines())):
        file, line, text = Path(match["file"]).as_posix(), int(match["line"]), match["text"]
        if match["severity"] == "error" or text.startswith("Revealed type"):
            findings.append(Finding(file, line, match["code"] or "reveal", text))
        elif findings and (findings[-1].file, findings[-1].line) == (file, line):
            last = findings.pop()
            findings.append(Finding(file, line, last.code, f"{last.message}\n{text}"))
    return sorted(findings)


def make_project(folder, *, real_torch):
    """A folder with the cases as the package `cases`, and a config that switches the plugin on."""
    shutil.copytree(
        HERE / "cases", folder / "cases", ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
    settings = [
        "[mypy]",
        "plugins = typedflow.mypy",
        "strict = True",
        "follow_imports = silent",
        f"enable_error_code = {UNVERIFIED}",
        *([] if real_torch else [f"mypy_path = {HERE / 'stand_in'}", f"exclude = {SLOW_CASES}"]),
    ]
    (folder / "mypy.ini").write_text("\n".join(settings) + "\n")
    return folder


def run(module, *arguments, cwd, env=None):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)


def check(folder, *arguments, module="mypy"):
    result = run(module, *arguments, cwd=folder)
    assert result.returncode in (0, 1), result.stdout + result.stderr
    assert not result.stderr
    return parse(result.stdout)
