"""Run the tests of what uses mypy's internals on the oldest mypy that pyproject.toml allows."""

import re
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ("tests/plugin", "tests/analysis", "tests/lsp/test_completion.py", "tests/lsp/test_manual.py")


def main() -> None:
    (oldest,) = re.findall(r'"mypy>=([\d.]+)', (ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    environment = ROOT / ".venv" / "oldest-mypy"
    python = environment / "bin" / "python"
    venv.create(environment, symlinks=True)
    # Every package but mypy comes from this environment, which the new one lists after its own.
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "parent.pth").write_text("\n".join([str(ROOT), *site.getsitepackages()]), encoding="utf-8")
    install = ["install", "--quiet", "--no-compile", "--ignore-installed", f"mypy=={oldest}"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    subprocess.run([python, "-m", "mypy", "--version"], check=True)
    tests = ["-m", "pytest", "-q", "--numprocesses", "2", "--dist", "loadfile", *TESTS]
    sys.exit(subprocess.run([python, *tests], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
