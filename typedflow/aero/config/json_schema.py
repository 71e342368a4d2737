"""The JSON Schema of configs and data specs, from their models and from the constructors of the steps."""

from collections.abc import Iterable, Mapping
from functools import cache
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic.json_schema import GenerateJsonSchema

from typedflow.aero.config.pipeline import AeroConfig
from typedflow.aero.config.steps import BUILT_IN, Offer, Offered, named_parameters, parameters_of
from typedflow.core.records import KeyStage
from typedflow.core.translate.declarations import _declarations, resolved_signature
from typedflow.specs.forms import NAMES, NULL, REFERENCE, TEXT, Json, described_arguments, either, summary_of
from typedflow.specs.model import ModelDataSpecs

_DEFINITION = "#/$defs/{}"
# An environment variable is always text, so text is read as the number or the switch that is wanted.
_NUMBER_AS_TEXT = r"^\s*[-+]?[0-9_.]+([eE][-+]?[0-9]+)?\s*$"
_WORDS = (
    spelling(word)
    for word in ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n")
    for spelling in (str, str.title, str.upper)
)
_SWITCH = either(
    {"type": "boolean"},
    {
        "type": ["string", "integer"],
        "minimum": 0,
        "maximum": 1,
        "pattern": f"^(0|1|{'|'.join(dict.fromkeys(_WORDS))})$",
    },
)
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum"}
_STEP_KEY: Json = {**TEXT, NAMES: "step key"}


def config_schema(stages: Iterable[Offered] = ()) -> Json:
    """The schema of a file that is a config or a data spec. Its steps may be `stages`, or built in."""
    steps = {
        name: _built_in_step(name) if each is BUILT_IN.get(name) else _step(name, each)
        for name, each in {**BUILT_IN, **Offer(stages).stages}.items()
    }
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "A typedflow config or data spec",
        "if": {
            "not": {"required": ["data_specs"]},
            "anyOf": [{"required": [key]} for key in ModelDataSpecs.model_fields],
        },
        "then": {"$ref": _DEFINITION.format(ModelDataSpecs.__name__)},
        "else": {"$ref": _DEFINITION.format(AeroConfig.__name__)},
        "$defs": {**_models(), "StepConfig": _any_step(steps)},
    }


class _AsRead(GenerateJsonSchema):
    """What the loader takes, which is more than pydantic's JSON types."""

    def int_schema(self, schema: Any) -> Json:
        return {**super().int_schema(schema), **_number("integer")}

    def float_schema(self, schema: Any) -> Json:
        return {**super().float_schema(schema), **_number("number")}

    def bool_schema(self, schema: Any) -> Json:
        return dict(_SWITCH)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value


@cache
def _models() -> Json:
    config = AeroConfig.model_json_schema(schema_generator=_AsRead)
    models = {AeroConfig.__name__: config, **config.pop("$defs")}
    return {name: _with_references(each) for name, each in models.items()}


def _with_references(schema: Json) -> Json:
    """Any value in a mapping or a list may be a `${...}`."""

    def value(inner: Json) -> Json:
        notes: Json = {key: inner[key] for key in ("description", "default") if key in inner}
        rest = _with_references({key: each for key, each in inner.items() if key not in notes})
        return {**notes, **(either(rest, REFERENCE) if rest else {})}

    # Pydantic names the bounds of a number that has a validator as its own arguments are named.
    changed = {_BOUNDS.get(key, key): each for key, each in schema.items()}
    for keyword, inner in schema.items():
        if keyword in ("properties", "patternProperties"):
            changed[keyword] = {key: value(each) for key, each in inner.items()}
        elif keyword in ("items", "additionalProperties") and isinstance(inner, dict):
            changed[keyword] = value(inner)
        elif keyword == "anyOf":
            changed[keyword] = [*map(_with_references, inner)]
    return changed


def _number(kind: str) -> Json:
    return {"type": [kind, "string"], "pattern": _NUMBER_AS_TEXT}


def _any_step(steps: Mapping[str, Json]) -> Json:
    names = {name: {"const": name, "description": step["description"]} for name, step in steps.items()}
    entry = {
        "type": "object",
        "required": ["stage"],
        "properties": {"stage": {"description": "The name of a step.", **either(*names.values(), REFERENCE)}},
        "allOf": [
            {"if": {"required": ["stage"], "properties": {"stage": {"const": name}}}, "then": step}
            for name, step in steps.items()
        ],
    }
    return either(entry, *(names[name] for name, step in steps.items() if not step["required"]))


@cache
def _built_in_step(name: str) -> Json:
    return _step(name, BUILT_IN[name])


def _step(name: str, offered: Offered) -> Json:
    given = parameters_of(offered)
    parameters = resolved_signature(offered).parameters if given and isinstance(offered, type) else {}
    named = named_parameters(parameters).values()
    abouts, keys = described_arguments(offered), _key_parameters(offered)
    arguments = {
        "name": {"description": "The step's name in messages.", **either(TEXT, NULL)},
        **{each.name: _argument(each, abouts, each.name in keys) for each in named if each.name != "name"},
    }
    return _with_references(
        {
            "description": summary_of(offered) or name,
            "properties": {"stage": {}, **arguments},
            "required": [each.name for each in named if each.default is each.empty],
            "additionalProperties": any(each.kind is each.VAR_KEYWORD for each in given.values()),
        }
    )


def _key_parameters(offered: Offered) -> set[str]:
    if isinstance(offered, type) and issubclass(offered, KeyStage):
        return {name for each in _declarations(offered, KeyStage) for name in each.key_parameters}
    # A stand-in for a step has no effects among its bases, and states this itself.
    return set(getattr(offered, "_key_parameters", ()))


def _argument(parameter: Parameter, abouts: Mapping[str, str], names_keys: bool) -> Json:
    schema = _of_annotation(parameter.annotation, _STEP_KEY if names_keys else TEXT)
    if names_keys and not schema:
        schema = either(_STEP_KEY, {"items": _STEP_KEY, "type": "array"}, {"propertyNames": _STEP_KEY})
    if isinstance(parameter.default, str | int | float | None):
        schema = {**schema, "default": parameter.default}
    return {**schema, "description": abouts[parameter.name]} if parameter.name in abouts else schema


def _of_annotation(hint: Any, text: Json) -> Json:
    """The schema of a step's parameter. A type that YAML lacks gets the empty one, which allows anything.

    `text` is the schema of a string, except among a mapping's values.
    """
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind is Literal:
        return {"enum": [*arguments]} if all(isinstance(each, str | int | None) for each in arguments) else {}
    if kind in (Union, UnionType):
        options = [_of_annotation(each, text) for each in arguments]
        return either(*options) if all(options) else {}
    if not isinstance(kind, type):
        return {}
    plain = {str: text, bool: _SWITCH, int: _number("integer"), float: _number("number"), NoneType: NULL}
    if kind in plain:
        return plain[kind]
    if kind.__module__ not in ("builtins", "collections.abc") or not issubclass(kind, Iterable):
        return {}
    if issubclass(kind, Mapping):
        values = _of_annotation(arguments[-1], TEXT) if arguments else {}
        return {"type": "object", "propertyNames": text, "additionalProperties": values}
    alike = {each for each in arguments if each is not ...}
    items = _of_annotation(alike.pop(), text) if len(alike) == 1 else {}
    listed = {"type": "array", "items": items}
    return either(listed, items) if items is _STEP_KEY else listed
