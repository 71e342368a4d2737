"""The base of all stages."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MethodType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar, overload

from typedflow.core.runtime.call import Node, Reports, per_thread
from typedflow.core.runtime.copies import private_copy
from typedflow.core.runtime.invoke import entry_point
from typedflow.core.runtime.randomness import generator_for
from typedflow.core.statistics import Statistic, prefixed, require_statistics
from typedflow.core.translate.declarations import UNDECLARED, resampled_axes
from typedflow.core.translate.from_schema import annotation_of
from typedflow.core.translate.to_schema import require_signature, signature_schema
from typedflow.pictures.labels import printable
from typedflow.pictures.notebook import mime_bundle
from typedflow.pictures.outline import outline
from typedflow.schema.contracts import Maps, Untyped
from typedflow.schema.edges import Contract, Edge, Slot, trace, unfed_warnings
from typedflow.schema.errors import ConfigError, TypedflowError, warn
from typedflow.schema.nodes import Schema
from typedflow.schema.trace import Trace
from typedflow.schema.wires import require_port
from typedflow.schema.wording import did_you_mean, listed, quoted

if TYPE_CHECKING:
    import numpy as np


In = TypeVar("In", contravariant=True)
Result = TypeVar("Result", covariant=True)
Value = TypeVar("Value", covariant=True)
Undo: TypeAlias = Callable[[Mapping[str, Any]], Mapping[str, Any]]


class derived(Generic[Value]):
    """Computed on first use, and left out of pickles and copies.

    Unlike `cached_property`, threads that race to compute it all end up with the same object.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | Value:
        if instance is None:
            return self
        value: Value = instance.__dict__.setdefault(self._name, self._compute(instance))
        return value


def configuration(instance: object) -> dict[str, Any]:
    """The attributes of an object that are not derived."""
    cls = type(instance)
    return {
        key: value
        for key, value in vars(instance).items()
        if not isinstance(getattr(cls, key, None), derived)
    }


class RowWise:
    """A second base for a stage in which no row's result depends on the other rows.

    Such a stage gives the same rows before a draw as after it, so a config's pipeline runs it on the drawn
    rows only. `verify` tests the claim.
    """


class _Hashable:
    """Stages are the keys of a DAG's dict, but `@dataclass` takes a class's hash away once it is made."""

    if not TYPE_CHECKING:

        def __new__(cls, *arguments: object, **keywords: object) -> Self:
            if cls.__hash__ is None:
                cls.__hash__ = object.__hash__
            return super().__new__(cls)


class Stage(_Hashable, ABC, Generic[In, Result]):
    """The base of all stages, each of which takes one item. Subclass one of its kinds, such as `Processor`.

    A stage holds configuration only, so threads may share it. Its edges are checked once, so make a new stage
    rather than change its attributes. It may be a `@dataclass`; as a key in a DAG's dict, Pyright then asks
    for `@dataclass(eq=False)`.

    `print(stage)` shows its types, and a notebook draws it.

    Args:
        input_type: An annotation, or a dict from names to annotations. It defaults to the type parameter.
        output_type: The same for one output. A dict names the outputs.
        name: Its name in paths, messages and statistics. It defaults to the class's. Chains and lists number
            repeated names, as in `PointSampling_2`.
    """

    name: str = "Stage"
    """Its name in paths, messages and statistics."""
    seed: int | None = None
    """The seed of `rng`. A stage without one uses that of the nearest composite around it."""

    # The method that authors of this kind of stage write.
    _method: ClassVar[str] = "transform"
    # Whether its outputs are the very items that it is given.
    _passes_through: ClassVar[bool] = False
    # Whether its `inverse`, if it has one, gives back all that it was given.
    _inverse_restores: ClassVar[bool] = True
    _input_type: Any = UNDECLARED
    _output_type: Any = UNDECLARED

    def __init__(
        self, input_type: Any = UNDECLARED, output_type: Any = UNDECLARED, name: str | None = None
    ) -> None:
        given = {"_input_type": input_type, "_output_type": output_type}
        for attribute, signature in given.items():
            if signature is not UNDECLARED:
                require_signature(signature, f"The {attribute[1:]} of {type(self).__name__}")
                setattr(self, attribute, signature)
        if name is not None:
            if not isinstance(name, str) or not name:
                raise ConfigError(f"The name of a stage must be a string that is not empty, not {name!r}.")
            self.name = name

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        own = cls.__dict__
        if "name" not in own and "name" not in own.get("__annotations__", {}) and isinstance(cls.name, str):
            cls.name = cls.__name__
        method = getattr(cls, cls._method)
        if not getattr(method, "__isabstractmethod__", False) and not _is_entry_point(method):
            setattr(cls, cls._method, entry_point(method, cls._method))

    @abstractmethod
    def transform(self, item: In, /) -> Result:
        """All outputs for one item: a list, or a dict of lists if the outputs are named."""

    @property
    def input_type(self) -> Any:
        """The annotation of its input, or a dict from names to annotations."""
        hint = self._hints[0] if self._input_type is UNDECLARED else self._input_type
        return Any if hint is UNDECLARED else hint

    @property
    def output_type(self) -> Any:
        """The annotation of one output, or a dict from the names of the outputs to theirs."""
        hint = self._hints[1] if self._output_type is UNDECLARED else self._output_type
        return Any if hint is UNDECLARED else hint

    @property
    def output_type_as_dict(self) -> dict[str, Any]:
        """The annotation of each named output. A single output goes by the name `"dataset"`."""
        return dict(self.output_type) if self.has_ports else {"dataset": self.output_type}

    @property
    def has_ports(self) -> bool:
        """Whether its outputs are named, so that `transform` returns a dict of lists."""
        return self._contract.ports is not None

    def type_before(self, path: str) -> Any:
        """The annotation of what reaches one of the stages inside this one. For a record it is a TypedDict.

        Args:
            path: That stage's name, after those of the named composites around it: `"prepare/Radius"`.
        """
        return annotation_of(self._edge_at(path).produced)

    def type_after(self, path: str) -> Any:
        """The annotation of what leaves the inner stage at `path`, which is as for `type_before`."""
        return annotation_of(self._edge_at(path).output)

    def unverified_edges(self) -> dict[str, tuple[str, ...]]:
        """Why an edge could not be verified, by the path of the stage that it leads to."""
        edges = trace_of(self).edge.walk()
        return {
            str(each.path or self.name): tuple(dict.fromkeys(each.unverified))
            for each in edges
            if each.unverified
        }

    def _edge_at(self, path: str) -> Edge:
        edges = {each.path: each for each in trace_of(self).edge.walk() if each.path}
        if path not in edges:
            hint = did_you_mean(path, edges) or f" Its stages are {listed(edges)}."
            raise ConfigError(f"{self.name} has no stage {quoted(path)}.{hint}")
        return edges[path]

    def __getitem__(self, key: str) -> PipelineKey:
        """One named output, for use in a DAG."""
        return PipelineKey(self, key)

    # Without this, Python would iterate over a stage through `__getitem__`.
    __iter__ = None

    def rng(self) -> np.random.Generator:
        """A NumPy generator for this call, fixed by the seed, the epoch, the item and this stage's path.

        Use it only while the stage is being called. Asked again within one call, it goes on where it was.

        The stages of a chain without a name count as members of the list or DAG around it, where repeated
        names are numbered. So no stage that is added later changes the path.
        """
        call = per_thread.call
        if not call.frames:
            raise TypedflowError(
                f"{self.name}.rng() belongs to a call. Call the stage itself, as in stage(item)."
            )
        return generator_for(call)

    def get_stats(self) -> list[Statistic]:
        """The statistics of this thread's latest call, which a stage reports with `self._set_stats(...)`."""
        return list(self._reports.latest.stats)

    def _set_stats(self, stats: Iterable[Statistic]) -> None:
        """Report the statistics of this call, which are copied and prefixed with the stage's name."""
        call = per_thread.call
        name = call.node.name if call.frames and call.node.stage is self else self.name
        self._reports.keep(prefixed(require_statistics(stats, name), name))

    def __repr__(self) -> str:
        # By name only, as a debugger may ask before the stage is complete.
        kind = type(self).__name__
        return f"<{kind}>" if self.name == kind else f"<{kind} {quoted(self.name)}>"

    def __str__(self) -> str:
        try:
            return outline(trace_of(self))
        except (TypedflowError, AttributeError) as error:
            return f"<{printable(self.name)}, which does not build: {error}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        try:
            return mime_bundle(trace := trace_of(self), outline(trace))
        except TypedflowError:
            return {"text/plain": str(self)}

    def __getstate__(self) -> dict[str, Any]:
        return configuration(self)

    def _declared_hints(self) -> tuple[Any, Any]:
        """The input and output annotations that the class declares."""
        return UNDECLARED, UNDECLARED

    def _declared_contract(self) -> Contract:
        if self.input_type is Any and self.output_type is Any and self._hints == (UNDECLARED, UNDECLARED):
            return Untyped()
        ports = self._method == "transform" and isinstance(self.output_type, Mapping)
        gives = signature_schema(self.output_type, self, ports)
        return Maps(
            signature_schema(self.input_type, self), gives, resampled_axes(self), passes=self._passes_through
        )

    def _check_wiring(self) -> None:
        """For constructors: raise now what would be wrong whatever feeds this stage."""
        for message in unfed_warnings([self._edge], map(slot_of, self._children())):
            warn(message)

    def _refresh(self) -> None:
        """Work out the derived attributes again, if the stage allows edits and has had some."""

    def _children(self) -> Sequence[Stage[Any, Any]]:
        """The stages that it is made of, in the order of the inner edges of its trace."""
        return ()

    def _children_by_name(self) -> Mapping[str, Stage[Any, Any]]:
        """The same under their names in paths. None of them stands before a stage that feeds it."""
        children = self._children()
        return (
            dict(zip([each.target for each in self._edge.inner], children, strict=True)) if children else {}
        )

    def _undo(self, record: Mapping[str, Any], edge: Edge) -> Mapping[str, Any]:
        """`record` as it was before a stage that has an inverse, as far as its keys are there."""
        inverse = self._own_inverse()
        assert inverse is not None
        return dict(inverse(private_copy(dict(record)) if self._may_write else record))

    def _own_inverse(self) -> Undo | None:
        return inverse_of(self, self._may_write)

    def _body(self) -> Callable[..., Any]:
        """The author's method, without the wrapper that begins a call."""
        return MethodType(getattr(type(self), self._method).__wrapped__, self)

    @derived
    def _hints(self) -> tuple[Any, Any]:
        return self._declared_hints()

    @derived
    def _contract(self) -> Contract:
        return self._declared_contract()

    @derived
    def _edge(self) -> Edge:
        """The flow of schemas through this stage on its own."""
        return trace(slot_of(self))

    @property
    def _gives(self) -> Schema:
        contract = self._contract
        return contract.gives if isinstance(contract, Maps) else self._edge.output

    @property
    def _may_write(self) -> bool:
        return isinstance(self._contract, Untyped)

    @property
    def _is_unnamed_chain(self) -> bool:
        return False

    @derived
    def _reports(self) -> Reports:
        # A stage that overrides get_stats may report without ever calling _set_stats.
        return Reports(used=type(self).get_stats is not Stage.get_stats)

    @derived
    def _direct_node(self) -> Node:
        return Node(self)

    @derived
    def _runner_node(self) -> Node:
        return Node(self, self.name)


def slot_of(stage: Stage[Any, Any], name: str | None = None) -> Slot:
    return Slot(name or stage.name, stage._contract, stage._is_unnamed_chain)


def trace_of(stage: Stage[Any, Any]) -> Trace:
    """The stage's contract, and the schema on each of its edges."""
    stage._refresh()
    return Trace(stage._contract, replace(stage._edge, target=stage.name))


def inverse_of(author: object, untyped: bool) -> Undo | None:
    """The method with which a user's object undoes itself, as a function of a record."""
    inverse = getattr(author, "inverse", None)
    # Noether's processors undo one entry at a time: `(key, value) -> (key, value)`.
    by_entry = (inverse or getattr(author, "denormalize", None)) if untyped else None
    if by_entry and len(inspect.signature(by_entry).parameters) == 2:
        return lambda record: dict(by_entry(key, value) for key, value in record.items())
    return inverse


def _is_entry_point(method: Any) -> bool:
    # functools.wraps copies attributes, so a decorated entry point carries the mark without being one.
    return getattr(method, "entry_point", None) is method


class PipelineKey:
    """One named output of a stage: what `stage["name"]` gives.

    Args:
        unit: A stage with named outputs.
        key: The name of one of them.
    """

    def __init__(self, unit: Stage[Any, Any], key: str) -> None:
        if not isinstance(unit, Stage):
            raise ConfigError(f"A PipelineKey belongs to a pipeline, not to {unit!r}.")
        require_port(unit.name, unit._contract.ports, key)
        self.unit = unit
        self.key = key

    @property
    def output_type(self) -> Any:
        """The annotation of one item of this output."""
        return self.unit.output_type[self.key]

    def __repr__(self) -> str:
        return f"{self.unit.name}[{quoted(self.key)}]"
