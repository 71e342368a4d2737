"""Runs the code of one page of the manual in the working directory: `python page.py PAGE`.

| Fence | What happens |
|---|---|
| any with `title="name"` | it is written to that file |
| `python` | it runs, after the blocks before it |
| `text output` | it must be what the block before printed or raised; `...` stands for any text |
| `console` | each `$ typedflow` or `$ pytest` line runs, and must print the lines below it |
"""

import contextlib
import doctest
import io
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def require_output(wanted, got):
    if not doctest.OutputChecker().check_output(wanted, got, doctest.ELLIPSIS):
        sys.exit(f"The page says:\n{wanted}\nBut it is:\n{got}")


def output_of(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(code, names)
        except Exception as error:
            print(f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ()), sep="\n")
    return printed.getvalue()


def run_commands(transcript):
    for entry in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        line, _, wanted = entry.partition("\n")
        command = [sys.executable, "-m", *shlex.split(line)]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        require_output(wanted, done.stdout)


def run(page):
    blocks = FENCE.findall(page.read_text(encoding="utf-8"))
    module = sys.modules["page"] = types.ModuleType("page")
    sys.path.insert(0, "")
    for (kind, text), (next_kind, next_text) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if titled := re.search(r'title="(.+)"', kind):
            Path(titled[1]).write_text(text, encoding="utf-8")
        elif kind == "console":
            run_commands(text)
        elif kind == "python" and next_kind == "text output":
            require_output(next_text, output_of(text, vars(module)))
        elif kind == "python":
            exec(text, vars(module))


if __name__ == "__main__":
    run(Path(sys.argv[1]))
