"""Runs mypy on the paths read from stdin, and replies in JSON.

mypy's command line cannot add a plugin to a project's own config, so this goes through its options.
"""

import io
import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

from mypy import build
from mypy.errors import CompileError
from mypy.main import process_options
from mypy.modulefinder import BuildSource
from mypy.options import Options

import typedflow.mypy
from typedflow.analysis.findings import UNVERIFIED
from typedflow.cli.checking.unchecked import unchecked_parts

# mypy's own, which its parser needs for long chains.
_RECURSION_LIMIT = 2**14


def _configured(paths: list[str]) -> tuple[list[BuildSource], Options]:
    complaints = io.StringIO()
    try:
        sources, options = process_options(["--output=json", "--", *paths], sys.stderr, complaints)
    finally:
        sys.stderr.write(complaints.getvalue())
    if options.config_file is None:
        if complaints.getvalue():
            sys.exit("Repair this config: mypy would go on without it.")
        # mypy loads plugins only if it has a config file to blame for them.
        options.config_file = os.devnull
        options.check_untyped_defs = True
        options.disable_error_code.append("import-untyped")
    if typedflow.mypy.__name__ not in options.plugins:
        options.plugins = [*options.plugins, typedflow.mypy.__name__]
    options.enable_error_code = [*options.enable_error_code, UNVERIFIED]
    # Parallel workers would read the config anew, without the plugin.
    options.num_workers = 0
    if options.cache_dir != os.devnull:
        # These options differ from those of a plain mypy run, so the two would void each other's cache.
        options.cache_dir = str(Path(options.cache_dir, "typedflow"))
    # A file may be named twice, by itself and through its folder.
    return list({Path(source.path or "").resolve(): source for source in sources}.values()), options


def _reply(paths: list[str]) -> dict[str, object]:
    sources, options = _configured(paths)
    files = [source.path for source in sources]
    try:
        result = build.build(sources, options)
    except CompileError as error:
        return {"files": files, "messages": error.messages, "blocked": True, "unchecked": []}
    unchecked = list(unchecked_parts(sources, result))
    return {"files": files, "messages": result.errors, "blocked": False, "unchecked": unchecked}


if __name__ == "__main__":
    sys.setrecursionlimit(_RECURSION_LIMIT)
    with redirect_stdout(sys.stderr):
        reply = _reply(json.load(sys.stdin))
    print(json.dumps(reply), flush=True)
    # Freeing mypy's syntax trees one by one would take longer than a check from the cache.
    os._exit(0)
