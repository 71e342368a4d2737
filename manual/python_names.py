"""The pages of the public Python names, from their docstrings."""

import inspect
from functools import cache
from importlib import import_module

import typedflow.stages
from manual.markdown import page, table
from typedflow.specs.forms import summary_of

PUBLIC_MODULES = (
    "typedflow",
    "typedflow.effects",
    "typedflow.stages",
    "typedflow.specs",
    "typedflow.aero",
    "typedflow.loader",
    "typedflow.lightning",
    "typedflow.music",
    "typedflow.runners",
    "typedflow.compat.noether",
    "typedflow.compat.magenta",
)
_ENTRY = "::: {}\n    options:\n      inherited_members: {}"


def stages_page() -> str:
    """An overview that reads well as a plain file. The site has the whole docstrings too."""
    stages = [getattr(typedflow.stages, name) for name in typedflow.stages.__all__]
    stages.sort(key=lambda stage: (stage.__module__, stage.__name__))
    rows = [(f"`{_call_of(stage)}`", summary_of(stage)) for stage in stages]
    return page(
        "Built-in stages",
        "the docstrings in typedflow/stages/",
        "These are in `typedflow.stages`. An argument with `=` may be left out, and each stage also takes\n"
        "`name=`. For a stage's arguments and rules, see `help(PointSampling)`, your editor's hover, or the\n"
        "site's Python reference.",
        table(("Stage", "What it does"), rows),
    )


def module_page(name: str) -> str:
    """For mkdocstrings, which puts the docstrings in place of the lines with `:::`."""
    module = import_module(name)
    entries = [
        _ENTRY.format(f"{name}.{each}", _from_private_bases(getattr(module, each)))
        for each in sorted(module.__all__, key=str.lower)
    ]
    return "\n\n".join([f"# {name}", inspect.getdoc(module) or "", *entries])


def _from_private_bases(value: object) -> list[str]:
    """The members that a class inherits from bases which have no entry of their own."""
    if not inspect.isclass(value):
        return []
    ours = [each for each in value.__mro__[1:] if each.__module__.startswith("typedflow.")]
    shown = {base for each in ours if id(each) in _public_ids() for base in each.__mro__}
    return sorted({key for each in ours if each not in shown for key in vars(each) if key[0] != "_"})


@cache
def _public_ids() -> set[int]:
    return {id(getattr(each, name)) for each in map(import_module, PUBLIC_MODULES) for name in each.__all__}


def _call_of(stage: type) -> str:
    parameters = inspect.signature(stage).parameters.values()
    words = [each.name + "=" * (each.default is not each.empty) for each in parameters if each.name != "name"]
    return f"{stage.__name__}({', '.join(words)})"
