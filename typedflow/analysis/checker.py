"""mypy with the plugin, on as little of the libraries as the checked code needs.

mypy's command line cannot add a plugin to a project's own config, so this goes through its options.
"""

import gc
import io
import json
import os
import sys
from pathlib import Path

from mypy import build
from mypy.errors import CompileError
from mypy.main import process_options
from mypy.modulefinder import BuildSource, get_search_dirs
from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import Plugin, ReportConfigContext

import typedflow.mypy
from typedflow.analysis.findings import TARGET, Finding
from typedflow.analysis.reach import Reach
from typedflow.mypy import codes
from typedflow.support.tracebacks import is_installed


def tune_interpreter() -> None:
    """Allow deep syntax trees, as long chains are, and collect garbage seldom. mypy's command does both."""
    sys.setrecursionlimit(2**14)
    gc.set_threshold(200_000, 30, 30)


def sources_and_options(targets: list[str], cache: str) -> tuple[list[BuildSource], Options]:
    """The files that mypy's arguments name, and the options of the project in the working directory."""
    complaints = io.StringIO()
    try:
        sources, options = process_options(["--output=json", *targets], sys.stderr, complaints)
    except SystemExit:
        sys.exit(complaints.getvalue().strip())
    if options.config_file is None and complaints.getvalue():
        sys.exit(f"{complaints.getvalue()}Repair this config: mypy would go on without it.")
    sys.stderr.write(complaints.getvalue())
    if options.config_file is None:
        options.check_untyped_defs = True
        options.disable_error_code.append("import-untyped")
    options.mypy_path = [*options.mypy_path, *_own_folders(options)]
    options.plugins = [each for each in options.plugins if each != typedflow.mypy.__name__]
    options.enable_error_code = [*options.enable_error_code, codes.UNVERIFIED.code]
    # A section of the config may be for a library that is not read.
    options.warn_unused_configs = False
    # Parallel workers would read the config anew, without the plugin.
    options.num_workers = 0
    if options.cache_dir != os.devnull:
        # These options differ from those of a plain mypy run, so the two would void each other's cache.
        options.cache_dir = str(Path(options.cache_dir, cache))
    # A file may be named twice, by itself and through its folder.
    return list({Path(source.path or "").resolve(): source for source in sources}.values()), options


def _own_folders(options: Options) -> list[str]:
    """Where the project is installed in place, as `src`. Without `py.typed`, mypy would take it for `Any`."""
    on_path, site_packages = get_search_dirs(options.python_executable)
    folders = (each for each in on_path if each not in site_packages and not is_installed(Path(each)))
    return [each for each in folders if Path(each).is_relative_to(Path.cwd())]


class _ReachPlugin(Plugin):
    """Tells mypy what follows from reading only the reached modules."""

    def __init__(self, options: Options, reach: Reach | None) -> None:
        super().__init__(options)
        self._reach = reach

    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        used = self._reach.used_unimported(file.fullname) if self._reach else ()
        return [(build.PRI_MED, module, -1) for module in sorted(used)]

    def report_config_data(self, ctx: ReportConfigContext) -> object:
        """What mypy's cache of a module also depends on.

        mypy knows the versions only of the plugins that it loads itself. And it misses an edit that keeps a
        file's size and falls in the same second as the one before, so the checksum is added.
        """
        module = self._reach.modules.get(ctx.id) if self._reach else None
        return [typedflow.mypy.__version__, module and module.interface.checksum]


def check(
    sources: list[BuildSource], plugin: Plugin, reach: Reach | None
) -> tuple[list[Finding], build.BuildResult | None]:
    """Run mypy with the plugin's options, which this changes. There is no result if mypy stops early."""
    options = plugin.options
    if reach:
        _skip_unreached(reach, options)
    try:
        result = build.build(sources, options, extra_plugins=[plugin, _ReachPlugin(options, reach)])
    except CompileError as error:
        return [_finding(each) for each in error.messages], None
    return [_finding(each) for each in result.errors], result


def _skip_unreached(reach: Reach, options: Options) -> None:
    """Skip each package but for its reached modules, and keep the project's own settings."""
    options.process_error_codes(error_callback=build.build_error)
    skip: dict[str, object] = {"follow_imports": "skip", "follow_imports_for_stubs": True}
    sections = {
        f"{each}.*": options.clone_for_module(f"{each}.*").apply_changes(skip) for each in reach.packages()
    }
    sections |= {module: options.clone_for_module(module) for module in reach.modules}
    # As settings, the sections would be merged with the project's, and copied for each module.
    assert options._per_module_cache is not None
    options._per_module_cache.update(sections)


def _finding(message: str) -> Finding:
    if not message.startswith("{"):
        # mypy words some faults of its set-up as plain text, whatever the format.
        return Finding(TARGET, message)
    error = json.loads(message)
    return Finding(
        error["code"] or "misc",
        "\n".join(filter(None, [error["message"], error["hint"]])),
        Path(error["file"]),
        error["line"] if error["line"] > 0 else None,
        error["column"] + 1 if error["line"] > 0 and error["column"] >= 0 else None,
        error["severity"],
    )
