"""The base of all specs and configs: frozen, strict about keys, and failing with one clear ConfigError."""

import os
import reprlib
from collections.abc import Collection, Iterator, Mapping, MutableSequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, ValidationInfo, model_validator

from typedflow.migrations import restore_config
from typedflow.schema.errors import Blame, ConfigError, TypedflowError
from typedflow.schema.wording import did_you_mean, listed, nearest, quoted
from typedflow.specs.forms import (
    AS_MAPPING,
    AS_VALUE,
    ONE_OR_MANY,
    Json,
    completed_as,
    summary_of,
)
from typedflow.specs.yaml_file import read_mapping
from typedflow.support.files import user_path
from typedflow.support.numbers import as_whole_number

# What Hydra's configs write for a value that is still to be given.
_MISSING = "???"
_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "`key: value` entries",
    "finite_number": "a finite number",
    "float_parsing": "a number",
    "float_type": "a number",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "model_type": "`key: value` entries",
    "path_type": "a path (in quotes, if it looks like a number)",
    "string_too_short": "a name",
    "string_type": "text (in quotes, if it looks like a number)",
    "tuple_type": "a list",
}


class ConfigModel(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        json_schema_extra=lambda schema, model: model._extend_schema(schema),
    )
    # Keys, at any depth, whose `${...}` may point into another program's config, and then stays as text.
    _foreign_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, /, **values: object) -> None:
        with _as_config_error(type(self).__name__):
            super().__init__(**values)

    # Unmarked, pydantic would build nested models through `__init__`, and lose their place in the file.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML file. Paths in it are relative to its folder. Every fault is a `ConfigError`."""
        file = user_path(path)
        mapping = read_mapping(file, cls._foreign_keys)
        with _as_config_error(file):
            return super().model_validate(mapping, context=read_from(file))

    @classmethod
    def model_validate(cls, obj: object, **options: Any) -> Self:
        """Read a dict or a Hydra config. Paths in it are relative to the working directory."""
        with _as_config_error((options.get("context") or {}).get("file", cls.__name__)):
            return super().model_validate(obj, **options)

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        """A copy with the keys of `update` replaced. They are checked like any other input."""
        copy = super().model_copy(deep=deep)
        return self.model_validate({**copy._as_given(), **update}) if update else copy

    __setstate__ = restore_config

    def _as_given(self) -> dict[str, object]:
        # A key may mean something else at its default than where it is left out.
        return {key: value for key, value in self if key in self.model_fields_set}

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        """Turn the accepted spellings into the model's fields, and refuse unknown keys."""
        refuse_unknown(given, cls.model_fields)
        return given

    @classmethod
    def _extend_schema(cls, schema: Json) -> None:
        """Add to the model's JSON Schema the spellings that `_standard_form` accepts."""
        schema["description"] = summary_of(cls)
        schema["properties"] |= {key: {} for key in cls._foreign_keys if key not in cls.model_fields}

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, given: object, info: ValidationInfo) -> object:
        if not isinstance(given, Mapping):
            return given
        return cls._standard_form(
            {str(key): _entry(given, key, (), cls._foreign_keys) for key in given}, info
        )


def _entry(holder: Any, key: object, above: tuple[str, ...], foreign_keys: Collection[str]) -> object:
    """`holder[key]`, with no value missing at any depth. Hydra's containers resolve `${...}` on access."""
    place = (*above, str(key))
    try:
        value = holder[key]
    except Exception as error:
        if key in foreign_keys:
            return "${...}"
        if type(error).__name__ != "MissingMandatoryValue":
            raise fault_at(place, str(error).splitlines()[0]) from error
        value = _MISSING
    if isinstance(value, str) and value == _MISSING and key not in foreign_keys:
        raise fault_at(place, f"a value is missing. Write one in place of {_MISSING}.")
    if isinstance(value, Mapping | MutableSequence | tuple):
        for inner in value if isinstance(value, Mapping) else range(len(value)):
            _entry(value, inner, place, foreign_keys)
    return value


def fault_at(
    keys: tuple[str, ...], cause: str, word: str | None = None, among: Collection[str] = ()
) -> ConfigError:
    """For a validator: a fault under some keys of its model, whose message starts with them."""
    return ConfigError(f"{'.'.join(keys)}: {cause}" if keys else cause)._at(*keys, word=word, among=among)


def refuse_unknown(
    keys: Collection[str], known: Collection[str], under: tuple[str, ...] = (), or_else: str = ""
) -> None:
    for key in keys:
        if key not in known:
            fix = did_you_mean(key, known) or f" The keys here are {listed(known)}."
            raise fault_at(under, f"unknown key {quoted(key)}.{fix}{or_else}", key, known)


def read_from(file: Path) -> dict[str, Path]:
    """The context for pydantic in which the keys of a file are validated."""
    return {"file": file, "folder": file.parent}


def config_path(path: str | os.PathLike[str], info: ValidationInfo) -> Path:
    """A path of a config made absolute, so that it holds in a worker and after a change of directory."""
    return path_in((info.context or {}).get("folder", Path()), path)


def path_in(folder: Path, path: str | os.PathLike[str]) -> Path:
    try:
        return (folder / user_path(forward_slashes(os.fspath(path)))).resolve()
    except RuntimeError as error:
        raise ConfigError(f"cannot follow the path {quoted(str(path))}: {error}") from None


def forward_slashes(path: str) -> str:
    """Configs written on Windows are run on Linux."""
    return path.replace("\\", "/")


def _whole_number(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError(f"expected a whole number, got {str(given).lower()}.")
    number = as_whole_number(given, written=True)
    return given if number is None else number


Integer = Annotated[int, BeforeValidator(_whole_number)]
SampleKey = Annotated[str, completed_as("key")]
Keys = Annotated[tuple[SampleKey, ...], ONE_OR_MANY]


@contextmanager
def _as_config_error(source: Path | str) -> Iterator[None]:
    try:
        yield
    except ValidationError as failure:
        reason, blame = _first_fault(failure)
        if isinstance(source, Path):
            raise ConfigError._in_file(source, reason, blame) from None
        error = ConfigError(f"{source}: {reason}")
        error.blame = blame
        raise error from None


def _first_fault(failure: ValidationError) -> tuple[str, Blame]:
    fault = failure.errors()[0]
    place = [str(key) for key in fault["loc"] if key not in ("[key]", AS_VALUE.tag, AS_MAPPING.tag)]
    kind, given, details = fault["type"], fault["input"], fault.get("ctx", {})
    blame = Blame(tuple(place), place[-1] if "[key]" in fault["loc"] else None)
    if kind == "value_error":
        cause = str(error := details["error"])
        inner = error.blame if isinstance(error, TypedflowError) else Blame()
        if inner.file:
            blame = inner._replace(named_under=blame.keys)
        else:
            blame = inner._replace(keys=(*place, *inner.keys))
    elif kind == "missing":
        cause = f"the key {quoted(place.pop())} is missing. Add it."
    elif isinstance(given, str) and "${" in given:
        cause = f"cannot resolve {quoted(given)}. Write the value itself."
    else:
        expected = _EXPECTED.get(kind) or fault["msg"].removeprefix("Input should be ").replace("'", '"')
        choices = details.get("expected", "").split("'")[1::2]
        cause = f"expected {expected}, got {_shown(given)}.{did_you_mean(str(given).lower(), choices)}"
        if meant := nearest(str(given).lower(), choices):
            blame = blame._replace(word=str(given), nearest=meant)
    return f"{'.'.join(place)}: {cause}" if place else cause, blame


def _shown(given: object) -> str:
    if given is None:
        return "nothing"
    return quoted(given[:80]) if isinstance(given, str) else reprlib.repr(given)
