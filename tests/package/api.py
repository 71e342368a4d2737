"""The public names, their parameters and the command line, as text.

After an intended change: python -m tests.package.api
"""

import inspect
import re
from enum import Enum
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pydantic
import typer

from manual.python_names import PUBLIC_MODULES
from typedflow.cli import application

STORED = Path(__file__).with_name("api.txt")
OPERATORS = {"__call__", "__rshift__", "__rrshift__", "__getitem__", "__iter__", "__len__"}


def parameters(function):
    """Without annotations, whose text depends on the versions of other libraries."""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def is_ours(cls):
    return cls.__module__.startswith("typedflow.")


def class_lines(name, cls, public):
    """A class with its public bases, and the members that those do not give it."""
    ancestors = [
        each
        for each in cls.__mro__[1:]
        if each in public or (issubclass(each, Exception) and not is_ours(each))
    ]
    bases = [each for each in ancestors if not any(each in other.__mro__[1:] for other in ancestors)]
    variables = ", ".join(each.__name__ for each in getattr(cls, "__parameters__", ()))
    yield f"class {name}{f'[{variables}]' * bool(variables)}({', '.join(each.__name__ for each in bases)})"
    if issubclass(cls, pydantic.BaseModel):
        for key, field in cls.model_fields.items():
            yield f"    {key}" + f" = {field.get_default(call_default_factory=True)!r}" * (
                not field.is_required()
            )
    elif descriptor := getattr(cls, "DESCRIPTOR", None):
        yield from (f"    {field.name} = field {field.number}" for field in descriptor.fields)
        return
    elif inspect.isfunction(cls.__init__) and cls.__init__.__module__.startswith("typedflow."):
        yield f"    __init__{parameters(cls.__init__)}"
    yield from (f"    {key}" for key in getattr(cls, "_fields", ()))
    own = [each for each in cls.__mro__ if is_ours(each) and not any(each in base.__mro__ for base in bases)]
    for key in sorted({key for each in own for key in vars(each) if key[0] != "_" or key in OPERATORS}):
        member = inspect.getattr_static(cls, key)
        if isinstance(member, property | cached_property):
            yield f"    {key}"
        elif isinstance(member, classmethod | staticmethod) or inspect.isfunction(member):
            yield f"    {key}{parameters(getattr(cls, key))}"


def library_lines():
    modules = [import_module(name) for name in PUBLIC_MODULES]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    homes = {}
    for module in modules:
        yield f"# {module.__name__}"
        for name in sorted(module.__all__):
            value = getattr(module, name)
            home = homes.setdefault(id(value), f"{module.__name__}.{name}")
            if home != f"{module.__name__}.{name}":
                yield f"{name} = {home}"
            elif inspect.isclass(value):
                yield from class_lines(name, value, public)
            else:
                yield f"def {name}{parameters(value)}" if inspect.isfunction(value) else name
        yield ""


def command_lines():
    yield "# Command line"
    for name, command in sorted(typer.main.get_command(application()).commands.items()):
        yield f"typedflow {name}"
        for each in command.params:
            words = ", ".join(each.opts) if each.param_type_name == "option" else each.name.upper()
            choices = "|".join(type(each.default)) if isinstance(each.default, Enum) else ""
            yield " ".join(
                filter(None, [f"    {words}", choices, "" if each.required else f"= {each.default}"])
            )


def text():
    return "\n".join([*library_lines(), *command_lines()]) + "\n"


if __name__ == "__main__":
    STORED.write_text(text(), encoding="utf-8")
