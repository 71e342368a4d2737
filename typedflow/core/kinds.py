"""The typed kinds of stage, by how many items come out."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import Any, ForwardRef, Generic, Self, TypeVar, cast, get_args, get_origin, overload

from typing_extensions import TypeForm, is_typeddict

from typedflow.core.runtime.stacking import stacked_records
from typedflow.core.stage import In, Stage
from typedflow.core.translate.annotations import element_of, field_hints
from typedflow.core.translate.declarations import UNDECLARED, function_hints, type_arguments
from typedflow.schema.contracts import Gathers, Maps, Untyped
from typedflow.schema.edges import Contract
from typedflow.schema.effects import Stacks
from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.wording import quoted

Out = TypeVar("Out", covariant=True)
Ports = TypeVar("Ports", covariant=True)
Sample = TypeVar("Sample", contravariant=True)
Batch = TypeVar("Batch", covariant=True)
Next = TypeVar("Next")
AnyStage = TypeVar("AnyStage", bound=Stage[Any, Any])


class Pipeline(Stage[In, list[Out]], Generic[In, Out]):
    """A stage with any number of outputs for each item. Write `transform`.

    `In` is the type of the item, and `Out` that of one output.

    >>> class Words(Pipeline[str, str]):
    ...     def transform(self, item: str) -> list[str]:
    ...         return item.split()
    >>> (Words() >> len).transform("a fine mesh")
    [1, 4, 4]
    """

    @abstractmethod
    def transform(self, item: In, /) -> list[Out]:
        """The list of outputs for one item, which may be empty."""

    @overload
    def __rshift__(self, following: Fork[Out, Next], /) -> Fork[In, Next]: ...
    @overload
    def __rshift__(self, following: Pipeline[Out, Next], /) -> Pipeline[In, Next]: ...
    @overload
    def __rshift__(self, following: Callable[[Out], Any], /) -> Pipeline[In, Any]: ...
    def __rshift__(self, following: object, /) -> Any:
        """A chain in which `following`, a stage or a callable, gets each output of this stage.

        Raises:
            TypeMismatchException: If the outputs do not fit what `following` takes.
        """
        return _linked(self, following)

    def expect(self, output_type: TypeForm[Next], /) -> Pipeline[In, Next]:
        """Check that the outputs are of a type, and go on under its name, whose keys editors complete."""
        from typedflow.core.chain import Expect

        chain: Pipeline[In, Next] = _linked(self, Expect(output_type))
        return chain

    def named(self, name: str) -> Self:
        """A copy under another name. A named chain stays one stage, and prefixes its statistics."""
        return renamed(self, name)

    def _declared_hints(self) -> tuple[Any, Any]:
        if declared := type_arguments(self, Pipeline):
            return declared[0], declared[1]
        takes, returns = function_hints(self._body())
        return takes, returns if returns is UNDECLARED or self._method != "transform" else element_of(returns)


class Processor(Pipeline[In, Out]):
    """A stage with exactly one output for each item. Write `__call__`.

    Its output is only what `Out` declares. To let the other keys of a record pass, write a `Patch`.

    >>> class Length(Processor[str, int]):
    ...     def __call__(self, item: str) -> int:
    ...         return len(item)
    >>> Length()("mesh")
    4
    """

    _method = "__call__"

    @abstractmethod
    def __call__(self, item: In, /) -> Out:
        """The output for one item."""

    def transform(self, item: In, /) -> list[Out]:
        """The output for one item, in a list."""
        return [self(item)]

    @overload  # type: ignore[override]
    def __rshift__(self, following: Fork[Out, Next], /) -> Fork[In, Next]: ...
    @overload
    def __rshift__(self, following: Processor[Out, Next], /) -> Processor[In, Next]: ...
    @overload
    def __rshift__(self, following: Pipeline[Out, Next], /) -> Pipeline[In, Next]: ...
    @overload
    def __rshift__(self, following: Callable[[Out], Any], /) -> Processor[In, Any]: ...
    def __rshift__(self, following: object, /) -> Any:
        """A chain in which `following` gets this stage's output. Two processors give a `Processor`."""
        return _linked(self, following)

    def expect(self, output_type: TypeForm[Next], /) -> Processor[In, Next]:
        """Check that the output is of a type, and go on under its name, whose keys editors complete."""
        return cast("Processor[In, Next]", super().expect(output_type))


class Collator(Processor[Sequence[Sample], Batch], Generic[Sample, Batch]):
    """A stage that makes one batch of many samples. Write `__call__`.

    A collator without type parameters that takes `list[dict[str, Tensor]]` counts as untyped, and gets copies
    of the samples.

    >>> class Total(Collator[int, int]):
    ...     def __call__(self, samples: Sequence[int]) -> int:
    ...         return sum(samples)
    >>> Total()([1, 2, 3])
    6
    """

    def __call__(self, samples: Sequence[Sample], /) -> Batch:
        """The batch for these samples. This default, and so `super().__call__`, stacks every key."""
        return cast("Batch", stacked_records(cast("Sequence[Mapping[str, Any]]", samples)))

    def _declared_hints(self) -> tuple[Any, Any]:
        if self._only_stacks:
            return Sequence[Mapping[str, Any]], dict[str, Any]
        return super()._declared_hints()

    def _declared_contract(self) -> Contract:
        if self._only_stacks and self._input_type is UNDECLARED and self._output_type is UNDECLARED:
            return Gathers((Stacks(None, None),))
        if self._takes_plain_dicts and (self._hints[1] is UNDECLARED or _is_plain_dict(self.output_type)):
            return Untyped()
        contract = super()._declared_contract()
        return replace(contract, collates=True) if isinstance(contract, Maps) else contract

    @property
    def _may_write(self) -> bool:
        return super()._may_write or (isinstance(self._contract, Maps) and self._takes_plain_dicts)

    @property
    def _only_stacks(self) -> bool:
        return type(self).__call__ is Collator.__call__ and not type_arguments(self, Collator)

    @property
    def _takes_plain_dicts(self) -> bool:
        """Whether it is written as Noether's are: `list[dict[str, Tensor]]` is no promise not to write."""
        if type_arguments(self, Collator) or self._input_type is not UNDECLARED:
            return False
        return _is_plain_dict(element_of(self.input_type)) or self.input_type is list


def _is_plain_dict(hint: object) -> bool:
    return (get_origin(hint) or hint) in (dict, MutableMapping)


class Fork(Stage[In, Ports]):
    """A stage with named outputs, which a `DAGPipeline` routes. Write `transform`.

    `Ports` is a TypedDict of lists, with one key for each output.

    >>> from typing import TypedDict
    >>> class Signs(TypedDict):
    ...     plus: list[int]
    ...     minus: list[int]
    >>> class BySign(Fork[int, Signs]):
    ...     def transform(self, item: int) -> Signs:
    ...         return {"plus": [item], "minus": []} if item >= 0 else {"plus": [], "minus": [item]}
    >>> BySign().transform(-2)
    {'plus': [], 'minus': [-2]}
    """

    @abstractmethod
    def transform(self, item: In, /) -> Ports:
        """The list of each named output, for one item."""

    def __rshift__(self, following: object, /) -> Any:
        """Always refused: only a DAG can route named outputs."""
        return _linked(self, following)

    def named(self, name: str) -> Self:
        """A copy under another name."""
        return renamed(self, name)

    def _declared_hints(self) -> tuple[Any, Any]:
        takes, ports = type_arguments(self, Fork) or function_hints(self._body())
        if self._output_type is not UNDECLARED:
            return takes, UNDECLARED
        if not is_typeddict(get_origin(ports) or ports):
            raise InvalidTypeSignatureError(
                f"The outputs of the Fork {self.name} must be a TypedDict of lists."
            )
        return takes, {key: _element(self.name, key, hint) for key, hint in field_hints(ports).items()}


def _element(stage: str, key: str, hint: Any) -> Any:
    if isinstance(hint, ForwardRef):
        return Any
    while len(get_args(hint)) == 1 and not isinstance(get_origin(hint), type):
        hint = get_args(hint)[0]
    if (get_origin(hint) or hint) is not list:
        raise InvalidTypeSignatureError(
            f"The output {quoted(key)} of the Fork {stage} must be a list, not {hint}."
        )
    return element_of(hint)


# mypy would reject every Fork's `transform` if it derived from Pipeline, so only the run time is told.
Pipeline.register(Fork)  # type: ignore[type-abstract]


def renamed(stage: AnyStage, name: str) -> AnyStage:
    twin = copy.copy(stage)
    Stage.__init__(twin, name=name)
    return twin


def _linked(first: object, second: object) -> Any:
    # Chains are stages themselves, so their module needs this one first.
    from typedflow.core.chain import linked

    return linked(first, second)
