"""Functions, models and Noether's untyped processors as stages."""

import copy
import functools
import inspect
import sys
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from typedflow.core.kinds import Out, Processor
from typedflow.core.runtime.call import value_at
from typedflow.core.stage import In, Stage, Undo, derived, inverse_of
from typedflow.core.translate.declarations import UNDECLARED, forward_contract, function_hints
from typedflow.core.translate.from_schema import annotation_of
from typedflow.schema.contracts import Untyped
from typedflow.schema.edges import Contract
from typedflow.schema.errors import ConfigError, InvalidTypeSignatureError
from typedflow.schema.models import RECORD_NAMES, Forward, takes_dict
from typedflow.schema.nodes import ANYTHING, Schema
from typedflow.schema.wording import quoted

Taken = TypeVar("Taken")
Given = TypeVar("Given")
Value = TypeVar("Value")


class FunctionStage(Processor[In, Out]):
    def __init__(self, function: Callable[[In], Out], local_names: Mapping[str, Any]) -> None:
        super().__init__(name=getattr(function, "__name__", type(function).__name__))
        self.function = function
        self.__doc__ = function.__doc__
        if UNDECLARED in (hints := function_hints(function, local_names)):
            raise InvalidTypeSignatureError(
                f"@stage needs annotations on the parameter and the result of {self.name}."
            )
        # Local names are gone later; those of a module may be defined only further down.
        self._local_hints = hints if local_names else None

    def __call__(self, item: In, /) -> Out:
        return self.function(item)

    def _body(self) -> Callable[..., Any]:
        return self.function

    def _declared_hints(self) -> tuple[Any, Any]:
        return self._local_hints or function_hints(self.function)

    def __getstate__(self) -> dict[str, Any]:
        make_picklable(self.function)
        return super().__getstate__()


def make_picklable(function: Any) -> None:
    """pickle finds a function by its name, under which a decorator has put the stage that holds it."""
    module = sys.modules.get(function.__module__)
    names = getattr(function, "__qualname__", "").split(".")
    holder = functools.reduce(lambda owner, name: getattr(owner, name, None), names, module)
    if isinstance(holder, Stage) and getattr(holder, "function", None) is function:
        function.__qualname__ += ".function"


def local_names_of_caller() -> Mapping[str, Any]:
    """The local names where a decorator is used, which postponed annotations may refer to."""
    caller = sys._getframe(2)
    return {} if caller.f_locals is caller.f_globals else caller.f_locals


def stage(function: Callable[[Taken], Given]) -> Processor[Taken, Given]:
    """Make a `Processor` of a function, whose annotations become its types.

    Args:
        function: It takes one item, and has annotations on that and on its result.

    >>> @stage
    ... def length(word: str) -> int:
    ...     return len(word)
    >>> length("mesh")
    4
    """
    return FunctionStage(function, local_names_of_caller())


class _RecordProcessor(Processor[Any, Any]):
    @abstractmethod
    def __call__(self, sample: dict[str, Any], /) -> dict[str, Any]:
        """The processed record. It may be the given dict, changed in place."""

    @staticmethod
    def save_copy(value: Value) -> Value:
        """A deep copy. It is never needed, as the sample that an untyped stage gets is its own."""
        return copy.deepcopy(value)

    def _declared_hints(self) -> tuple[Any, Any]:
        return dict[str, Any], dict[str, Any]


class SampleProcessor(_RecordProcessor):
    """An untyped processor of one sample. Write `__call__(sample)`, which may change its dict and tensors.

    It gets copies, so the caller's data stays as it is. Before a draw, that means copying the whole mesh.
    Nothing is known of its output, so follow it with `.expect(T)`.

    To undo it, a pipeline's `inverse` calls its `inverse(record)`. It may instead have `inverse(key, value)`
    or `denormalize(key, value)`, which return a key and a value. Without any of these, it is passed over.
    """

    def _declared_contract(self) -> Contract:
        return Untyped(on_records=True, on_samples=True)


class BatchProcessor(_RecordProcessor):
    """An untyped processor of a batch. Write `__call__(batch)`, which may change its dict and tensors.

    It gets copies, and is undone, as a `SampleProcessor` is.
    """

    def _declared_contract(self) -> Contract:
        return Untyped(on_records=True)


class Wrapped(Processor[Any, Any]):
    """A plain callable as a stage."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__(name=getattr(function, "__name__", type(function).__name__).strip("<>"))
        self.function = function

    def __call__(self, item: Any, /) -> Any:
        return self.function(item)

    def _declared_contract(self) -> Contract:
        return Untyped()

    def _own_inverse(self) -> Undo | None:
        return inverse_of(self.function, untyped=True)


class Model(Wrapped):
    """An `nn.Module`, or a function of several keys, as a stage. Its types are its annotations."""

    def __call__(self, item: Any, /) -> Any:
        return model_caller(self.function, self._forward, item if isinstance(item, Mapping) else None)(item)

    def _declared_contract(self) -> Contract:
        return self._forward

    def _declared_hints(self) -> tuple[Any, Any]:
        return annotation_of(self._forward.assumes), annotation_of(self._forward.gives or ANYTHING)

    @derived
    def _forward(self) -> Forward:
        return forward_contract(self.function)

    @property
    def _gives(self) -> Schema:
        # Models are not written as stages, so only debug mode holds them to their annotations.
        return ANYTHING

    @property
    def _may_write(self) -> bool:
        return True


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def _takes_keywords(function: Callable[..., object]) -> bool:
    """Whether a callable could not be called with one item."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return False
    try:
        signature.bind(None)
    except TypeError:
        return bool(signature.parameters)
    return False


def model_caller(
    model: Callable[..., Any], forward: Forward, keys: Collection[str] | None
) -> Callable[[Any], Any]:
    """The one way in which a model gets a record with these keys, or another item: by keyword, or whole."""
    if keys is None or not forward.by_keyword(keys):
        return functools.partial(_call_whole, model, forward, keys or ())
    sources = forward.sources(keys)
    fed = {
        each.name: key for each in forward.parameters if (key := sources[each.name]) in keys or each.required
    }
    fed |= {key: key for key in keys if forward.takes_any_keyword and key not in sources.values()}
    return lambda record: model(**{name: value_at(record, key) for name, key in fed.items()})


def _call_whole(model: Callable[..., Any], forward: Forward, keys: Collection[str], item: Any) -> Any:
    try:
        return model(item)
    except Exception as error:
        first = next(iter(forward.parameters), None)
        if first and first.schema is None and (name := first.name) in keys:
            error.add_note(
                f"`{name}` got the whole record. To get its key {quoted(name)}, write `{name}: Tensor`."
            )
        elif keys and first and first.schema and takes_dict(first.schema) and first.name not in RECORD_NAMES:
            error.add_note(f"`{first.name}` got the whole record. If it is one key, put `*,` before it.")
        raise


def as_stage(given: object) -> Stage[Any, Any]:
    if isinstance(given, Stage):
        given._refresh()
        return given
    if isinstance(given, type) and issubclass(given, Stage):
        raise ConfigError(f"{given.__name__} is a class, not a stage. Make one, as in {given.__name__}().")
    if callable(given):
        return Model(given) if is_module(given) or _takes_keywords(given) else Wrapped(given)
    raise ConfigError(f"{given!r} is neither a stage nor a callable.")
