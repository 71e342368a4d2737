"""Checks the paths read from stdin, and replies in JSON. mypy changes the interpreter, so it gets its own."""

import json
import os
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

from mypy.version import __version__

import typedflow.mypy
from typedflow.analysis.checker import check, sources_and_options, tune_interpreter
from typedflow.analysis.findings import TARGET, Finding
from typedflow.analysis.interface_cache import InterfaceCache
from typedflow.analysis.library import Library
from typedflow.analysis.reach import reach_of
from typedflow.analysis.unchecked import unchecked_parts


def _reply(paths: list[str]) -> dict[str, object]:
    sources, options = sources_and_options(["--", *paths], "typedflow")
    cache = InterfaceCache(options.cache_dir)
    modules = (source.module for source in sources)
    # Another plugin may look up any name.
    reach = None if options.plugins else reach_of(modules, Library(sources, options, {}, cache))
    findings, result = check(sources, typedflow.mypy.plugin(__version__)(options), reach)
    cache.save()
    if result is not None:
        findings += unchecked_parts(sources, result, reach.modules if reach else None)
    elif all(each.severity != "error" for each in findings):
        findings.append(Finding(TARGET, "mypy stopped early. Run it on the same paths to see why."))
    return {"files": [source.path for source in sources], "findings": list(map(asdict, findings))}


if __name__ == "__main__":
    tune_interpreter()
    with redirect_stdout(sys.stderr):
        reply = _reply(json.load(sys.stdin))
    print(json.dumps(reply, default=str), flush=True)
    # Freeing mypy's syntax trees one by one would take longer than a check from the cache.
    os._exit(0)
