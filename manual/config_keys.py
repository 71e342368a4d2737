"""The page of the config's keys, from the JSON Schema that editors use."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator

from manual.markdown import page, table
from typedflow.aero.config import AeroConfig
from typedflow.aero.config.json_schema import config_schema
from typedflow.data.config.statistics import DatasetStatistics
from typedflow.specs.forms import REFERENCE, Json, first_paragraph

_WORDS = {"integer": "integer", "number": "number", "boolean": "switch", "string": "text", "array": "list"}


def config_page(shorten: Callable[[str], str] = first_paragraph) -> str:
    """`shorten` picks what the page shows of each docstring."""
    models = config_schema()["$defs"]
    blocks = [
        "These are the keys of the YAML file that `AeroConfig.load` and the commands read.\n"
        "[Data sets](data.md) shows whole configs. A key without a default is not set, or off, when\n"
        "left out. This page in the site of `make docs` has each key's finer rules."
    ]
    sections = defaultdict(list)
    for path, name in _sections(models, AeroConfig.__name__, ""):
        sections[path].append(table(("Key", "Value", "Meaning"), _rows(models[name], shorten)))
    for path, tables in sections.items():
        blocks += [f"## `{path}`" if path else "## Top level", "\n\nOr:\n\n".join(tables)]
    return page("Config keys", "the docstrings of the config's models", *blocks)


def _rows(model: Json, shorten: Callable[[str], str]) -> Iterator[tuple[str, str, str]]:
    counts = {
        key.strip("^$").replace(".+", "<domain>"): each
        for key, each in model.get("patternProperties", {}).items()
    }
    for key, schema in (model["properties"] | counts).items():
        # A key without a schema belongs to another program's config, and is passed over.
        if schema:
            value = _value(schema, key in model.get("required", ()))
            yield f"`{key}`", value, shorten(schema.get("description", ""))


def _sections(models: Json, name: str, path: str) -> Iterator[tuple[str, str]]:
    """The model `name` and those below it, each with the keys that lead to it."""
    # Statistics are measured and not written by hand, so their own page describes them.
    if "properties" in models[name] and name != DatasetStatistics.__name__:
        yield path, name
        for key, schema in models[name]["properties"].items():
            for below, inner in _models_in(schema, f"{path}.{key}".lstrip(".")):
                yield from _sections(models, inner, below)


def _models_in(schema: Json, path: str) -> Iterator[tuple[str, str]]:
    for option in _options(schema):
        if "$ref" in option:
            yield path, option["$ref"].rpartition("/")[2]
        if isinstance(values := option.get("additionalProperties"), dict):
            yield from _models_in(values, f"{path}.NAME")


def _options(schema: Json) -> list[Json]:
    if "anyOf" in schema:
        return [option for each in schema["anyOf"] for option in _options(each)]
    return [] if schema == REFERENCE or schema.get("type") == "null" else [schema]


def _value(schema: Json, is_required: bool) -> str:
    kinds = ", ".join(dict.fromkeys(kind for option in _options(schema) for kind in _kinds(option)))
    if is_required:
        return f"{kinds}; required"
    if (default := schema.get("default")) in (None, [], {}) or default is False:
        return kinds
    return f"{kinds}; default `{default if isinstance(default, str) else json.dumps(default)}`"


def _kinds(option: Json) -> list[str]:
    if "enum" in option or "const" in option:
        return [f"`{each}`" for each in option.get("enum") or [option["const"]]]
    kind = option.get("type", "object")
    # A list of types is a number or a switch, with the ways in which text may spell it.
    if kind == ["string", "integer"]:
        return []
    return [_WORDS.get(kind[0] if isinstance(kind, list) else kind, "mapping")]
