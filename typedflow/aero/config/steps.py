"""The entries of `transforms` and `augmentations`: each names a stage, and gives its arguments."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping, MutableSequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from numbers import Integral, Real
from types import MappingProxyType, NoneType, UnionType
from typing import Annotated, Any, Literal, Self, TypeAlias, Union, get_args, get_origin

from pydantic import (
    ConfigDict,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from typedflow.aero.config.held_numbers import held_numbers
from typedflow.core.adapters import Wrapped, as_stage
from typedflow.core.kinds import Collator, Processor
from typedflow.core.stage import Stage
from typedflow.core.translate.declarations import UNDECLARED, resolved_signature
from typedflow.data.stamps import Stamp
from typedflow.schema.effects.base import Unseen
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed, nearest, quoted
from typedflow.specs.base import ConfigModel, fault_at
from typedflow.specs.forms import Form, lone_or_listed
from typedflow.specs.model import Name
from typedflow.stages import ConcatTensor, DefaultTensor, DropOutliers, DuplicateKeys, RenameKeys
from typedflow.stages.frames import Center, RandomMirror, RandomRotation, RandomTranslation
from typedflow.stages.grids import GridCrop, GridStride, RandomGridCrop
from typedflow.stages.nondimensional import Nondimensionalize

# A class of stages, or one stage, as `@stage` and `@computed` make.
Offered: TypeAlias = type | Stage[Any, Any]

BUILT_IN: Mapping[str, Offered] = {
    each.__name__: each
    for each in (
        *(Center, Nondimensionalize, RandomMirror, RandomRotation, RandomTranslation),
        *(GridCrop, GridStride, RandomGridCrop),
        *(ConcatTensor, DefaultTensor, DropOutliers, DuplicateKeys, RenameKeys),
    )
}
# The keys of a config that list steps, in the order in which they run.
SECTIONS = ("transforms", "augmentations")
_OFFER = (
    "Offer your own with stages=[...], --stages MODULE, or `stages` under [tool.typedflow] in pyproject.toml."
)
_WANTED = {str: "a name", int: "a whole number", float: "a number", bool: "true or false"}
_ACCEPTED: dict[type, type] = {str: str, int: Integral, float: Real, bool: Integral, NoneType: NoneType}
# The text of a function or of a plain object has its address, which differs from run to run.
_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")
_offered = ContextVar[Mapping[str, Offered]]("offered", default=MappingProxyType({}))


class Offer:
    """The user's stages that a config's steps may name, kept for its copies.

    They are no part of the config's value or of its pickle.
    """

    def __init__(self, stages: Iterable[Offered] = ()) -> None:
        if not isinstance(stages, Iterable) or isinstance(stages, str):
            raise ConfigError(f"stages must be a list of classes, as in stages=[MyStep], not {stages!r}.")
        self.stages: dict[str, Offered] = {}
        for each in stages:
            if not isinstance(each, type | Stage):
                raise ConfigError(
                    f"stages holds {each!r}. Give the class of a stage, or use @typedflow.stage."
                )
            name = each.__name__ if isinstance(each, type) else each.name
            if self.stages.setdefault(name, each) is not each:
                raise ConfigError(f"Two of the stages offered are named {quoted(name)}. Rename one.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Offer)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Offer, ()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @contextmanager
    def made(self) -> Iterator[Self]:
        """Within this block, a config that is read may name these stages, and those of an outer block."""
        self.stages = {**_offered.get(), **self.stages}
        token = _offered.set(self.stages)
        try:
            yield self
        finally:
            _offered.reset(token)


class StepConfig(ConfigModel):
    """`{stage: NAME, argument: value, ...}`. Reading it builds the stage, and so checks the arguments."""

    model_config = ConfigDict(extra="allow")

    stage: Name
    _built: Processor[Any, Any] | None = PrivateAttr(default=None)
    _is_ready_made: bool = False
    _first_numbers: dict[str, Stamp] = PrivateAttr(default_factory=dict)

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def built(self) -> Processor[Any, Any]:
        assert self._built is not None
        return self._built

    @property
    def is_ready_made(self) -> bool:
        """Whether the user offered an instance under this name, as `@computed` makes, and not a class."""
        return self._is_ready_made

    @property
    def author(self) -> object:
        """The user's own object: the stage, or the plain callable that the stage only wraps."""
        stage = self.built
        return stage.function if isinstance(stage, Wrapped) and not self.is_ready_made else stage

    @property
    def first_numbers(self) -> dict[str, Stamp]:
        """The numbers that `author` held when it was built. Later ones may be counters or caches."""
        return self._first_numbers

    def describe(self) -> str:
        """A line of JSON, which changes when its stage or its arguments do."""
        return json.dumps(
            {key: value for key, value in self if key != "name"}, sort_keys=True, default=_as_json
        )

    def is_described_by(self, line: str) -> bool:
        """Whether `describe` gave the line for the same step, with its defaults spelt out or not."""
        parameters = parameters_of(type(self.built)).values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        written = json.dumps(defaults, default=_as_json)
        then, now = (
            {**json.loads(written), **json.loads(_ADDRESS.sub("", each))} for each in (line, self.describe())
        )
        # A step that is known by its declaration alone does not show its defaults.
        unseen = {each.name for each in parameters if each.default is Unseen.VALUE}
        open_keys = {key for key in unseen if str(Unseen.VALUE) in (then[key], now[key])}
        return all(
            key in open_keys or (key in then and key in now and then[key] == now[key]) for key in then | now
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StepConfig) and dict(self) == dict(other)

    @classmethod
    def _standard_form(cls, given: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        if "stage" not in given:
            cause = f'it has {listed(given)}, but no "stage". Write it as {{stage: Center}}.'
            raise ConfigError(cause)._at(word=nearest("stage", given), among=["stage"])
        return {key: _plain(value) for key, value in given.items()}

    @model_validator(mode="after")
    def _build(self) -> Self:
        if self._built is None:
            self._built = _stage_named(self.stage, self.arguments)
            self._is_ready_made = isinstance(_offered.get().get(self.stage), Stage)
            self._first_numbers = held_numbers(self.author)
        return self


def listed_steps(given: object) -> object:
    """The entries of `transforms` as a list of mappings. One entry may stand alone, and so may a name."""
    if isinstance(given, str | Mapping):
        given = [given]
    if isinstance(given, MutableSequence | tuple):
        return [{"stage": each} if isinstance(each, str) else each for each in given]
    return () if given is None else given


StepList = Annotated[tuple[StepConfig, ...], Form(lone_or_listed, listed_steps)]


def _as_json(value: Any) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _plain(value: object) -> object:
    """Hydra's containers as Python's own."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, MutableSequence) else value


def _stage_named(name: str, arguments: dict[str, Any]) -> Processor[Any, Any]:
    known = {**BUILT_IN, **_offered.get()}
    if name not in known:
        fix = did_you_mean(name, known) or f" The stages are {listed(sorted(known))}."
        raise ConfigError(f"unknown stage {quoted(name)}.{fix} {_OFFER}")._at("stage", word=name, among=known)
    offered = known[name]
    parameters = parameters_of(offered)
    # Any step may be given a name, even if its constructor takes none.
    label = None if "name" in parameters else arguments.pop("name", None)
    _check_arguments(name, parameters, arguments)
    if isinstance(offered, type):
        arguments = {key: _as_annotated(offered, key, value) for key, value in arguments.items()}
    try:
        stage = as_stage(offered(**arguments) if isinstance(offered, type) else offered)
    except (TypeError, LookupError, ArithmeticError, OSError) as error:
        raise ValueError(f"{name} cannot be built: {type(error).__name__}: {error}") from error
    if isinstance(offered, type) and offered in BUILT_IN.values():
        _require_plain_types(offered, arguments)
    if not isinstance(stage, Processor) or isinstance(stage, Collator):
        raise ValueError(f"{name} is no step, which takes one case and gives one. Make it a Patch.")
    if isinstance(stage, Nondimensionalize) and isinstance(offered, type) and "missing_ok" not in arguments:
        # A case has only the keys that the pipeline needs. The items are checked against the spec instead.
        stage.missing_ok = True
    return stage if label is None else stage.named(label)


def parameters_of(offered: Offered) -> Mapping[str, inspect.Parameter]:
    if not isinstance(offered, type) or inspect.getattr_static(offered, "__init__") is Stage.__init__:
        return {}
    return inspect.signature(offered).parameters


def named_parameters(parameters: Mapping[str, inspect.Parameter]) -> dict[str, inspect.Parameter]:
    """Without `*args` and `**kwargs`."""
    variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    return {key: each for key, each in parameters.items() if each.kind not in variadic}


def _check_arguments(
    name: str, parameters: Mapping[str, inspect.Parameter], given: Mapping[str, Any]
) -> None:
    named = named_parameters(parameters)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for key in given:
        if key not in named and not takes_any:
            fix = did_you_mean(key, named) or f" It takes {listed(named)}."
            raise ConfigError(f"{name} has no argument {quoted(key)}.{fix}")._at(key, word=key, among=named)
    if missing := [key for key, each in named.items() if each.default is each.empty and key not in given]:
        raise ValueError(f"{name} needs {listed(missing)}. Add it.")


def _require_plain_types(offered: type, given: Mapping[str, object]) -> None:
    """A built-in constructor leaves some of this to a type checker, which a config does not pass through."""
    parameters = resolved_signature(offered).parameters
    for key, value in given.items():
        options = _options_of(parameters[key].annotation)
        if all(each in _ACCEPTED for each in options) and not any(
            isinstance(value, _ACCEPTED[each]) for each in options
        ):
            got = "nothing" if value is None else quoted(value)
            raise fault_at((key,), f"expected {_WANTED[options[0]]}, got {got}.")


def _options_of(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _as_annotated(offered: type, key: str, value: object) -> object:
    """Text as the number or the switch that a parameter asks for. Environment variables are always text."""
    parameter = resolved_signature(offered).parameters.get(key) if isinstance(value, str) else None
    if parameter is None:
        return value
    hint = type(parameter.default) if parameter.annotation is UNDECLARED else parameter.annotation
    options = _options_of(hint)
    kinds = [each for each in (int, float, bool) if each in options]
    if not kinds or any(each in (str, Any, object) or get_origin(each) is Literal for each in options):
        return value
    for kind in kinds:
        with suppress(ValidationError):
            return TypeAdapter(kind).validate_python(value)
    wanted = _WANTED[kinds[0] if len(kinds) == 1 else float]
    raise fault_at((key,), f"expected {wanted}, got {quoted(value)}.")
