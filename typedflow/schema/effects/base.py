"""How a key effect is declared, and how a declaration becomes an effect with values."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import MISSING, dataclass, fields, replace
from typing import ClassVar, Generic, TypeAlias, TypeVar, TypeVarTuple, dataclass_transform

from typedflow.schema.edges import Edge
from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.nodes import ANY_RECORD, Record
from typedflow.schema.uses import UNDECLARED_USE, KeyUse

# The type arguments of an effect name the constructor parameters that fill its fields, in order.
First = TypeVar("First")
Second = TypeVar("Second")
Third = TypeVar("Third")
Fourth = TypeVar("Fourth")
# Those for fields with defaults, which may be left out.
More = TypeVarTuple("More")

Keys: TypeAlias = str | Collection[str] | None


class Unseen(enum.Enum):
    """An argument that is no literal, or a parameter without a declared default."""

    VALUE = enum.auto()


class Const(Generic[First]):
    """In an effect, a fixed value in place of a parameter's name, as in `Const[Literal["radius"]]`."""


class Default(Generic[First, Second]):
    """In an effect, a parameter's name with its default, as in `Default[Literal["dim"], Literal[0]]`.

    mypy does not keep the defaults of parameters, so an effect must repeat them.
    """


class Resamples(Generic[First]):
    """A second base for a typed stage whose output has new rows under the same axis name.

    `Processor[Cloud, Cloud]` promises the rows that it is given. Beside `Resamples[Literal["n"]]`, the axis
    `n` of its output is a new point set. For a `Select`, it says which of several point sets is meant.

    basedpyright objects to any `@dataclass` with two bases. Give the bases to an abstract class, and derive
    the dataclass from that.
    """


class OnTensors:
    """A second base for a key stage or a key collator that takes tensors, and no NumPy arrays."""


@dataclass_transform(frozen_default=True)
def effect(cls: type[First]) -> type[First]:
    """A frozen dataclass that compares and prints as `Effect` does: generating that slows mypy's start."""
    return dataclass(frozen=True, repr=False, eq=False)(cls)


@effect
class Effect(ABC):
    """What a key stage does to a record, with the values that the stage was built with."""

    # The fields that may be None where their value cannot be seen; the keys still flow.
    dispensable: ClassVar[tuple[str, ...]] = ()
    # The fields that name keys which come in, and so are completed in an editor. Of a mapping, its keys do.
    key_fields: ClassVar[tuple[str, ...]] = ("items",)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def use(self, record: Record) -> KeyUse:
        """The keys that the stage reads and writes in such a record."""
        return UNDECLARED_USE

    @abstractmethod
    def apply(self, record: Record, edge: Edge) -> Record:
        """The schema of the record after the stage, or of a collator's part of the batch."""

    @classmethod
    def blindly(cls, record: Record) -> Record:
        """What is still known of the record when the effect's keys cannot be seen."""
        return replace(ANY_RECORD, collated=record.collated)


@effect
class Obscured(Effect):
    """An effect whose keys mypy cannot see: those of `parameter`, or all of a third party's effect."""

    kind: type[Effect]
    parameter: str | None = None

    def apply(self, record: Record, edge: Edge) -> Record:
        edge.unknown = f"{edge.target} has an effect of its own, which only construction runs"
        if self.parameter:
            edge.unknown = (
                f"the argument `{self.parameter}` of {edge.target} is not a literal. Write it out where the "
                "stage is made, or declare it `Final`, as a string, a number or a tuple"
            )
        return self.kind.blindly(record)


@dataclass(frozen=True)
class Argument:
    """A constructor parameter with its default; without a parameter, a constant."""

    parameter: str | None
    default: object = Unseen.VALUE


@dataclass(frozen=True)
class Declaration:
    kind: type[Effect]
    arguments: tuple[Argument, ...]

    @property
    def key_parameters(self) -> set[str]:
        """The constructor's parameters that name keys which come in. Of an obscured effect, any may."""
        filled = zip(fields(self.kind), self.arguments, strict=False)
        naming = (each for field, each in filled if field.name in self.kind.key_fields)
        return {
            each.parameter for each in (self.arguments if self.kind is Obscured else naming) if each.parameter
        }

    def bind(self, value_of: Callable[[str, object], object]) -> Effect:
        """The effect for one stage. `value_of(parameter, default)` gives what the stage was built with."""
        names = [field.name for field in fields(self.kind)]
        required = [field for field in fields(self.kind) if field.default is MISSING]
        if not len(required) <= len(self.arguments) <= len(names):
            raise InvalidTypeSignatureError(
                f"{self.kind.__name__} takes one type argument for each of {names}."
            )
        values: dict[str, object] = {}
        for name, argument in zip(names, self.arguments, strict=False):
            value = (
                argument.default
                if argument.parameter is None
                else value_of(argument.parameter, argument.default)
            )
            if name in self.kind.dispensable:
                value = None if value is Unseen.VALUE else value
            elif _holds_unseen(value):
                return Obscured(self.kind, argument.parameter)
            values[name] = value
        return self.kind(**values)


def _holds_unseen(value: object) -> bool:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | AbstractSet):
        return any(each is Unseen.VALUE for each in value)
    return value is Unseen.VALUE


def key_tuple(keys: Keys) -> tuple[str, ...]:
    """One key or a collection of them, in an order that is the same in every process."""
    if isinstance(keys, str):
        return (keys,)
    return tuple(sorted(keys) if isinstance(keys, AbstractSet) else keys or ())
