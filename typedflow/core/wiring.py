"""The parts that the dict of a DAG is written with, besides stages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import TypeForm, TypeVar

from typedflow.core.annotations import require_signature
from typedflow.schema.errors import ConfigError
from typedflow.schema.wires import require_port
from typedflow.schema.wording import quoted

if TYPE_CHECKING:
    from collections.abc import Mapping

    from typedflow.core.stage import Stage

Item = TypeVar("Item", default=Any)


class Input(Generic[Item]):
    """Where the item given to a DAG enters it."""

    @overload
    def __init__(self, type_: TypeForm[Item]) -> None: ...
    @overload
    def __init__(self, type_: Mapping[str, Any]) -> None: ...
    def __init__(self, type_: Any) -> None:
        require_signature(type_, "The type of an Input")
        self.output_type = type_

    def __repr__(self) -> str:
        return f"Input({getattr(self.output_type, '__name__', self.output_type)})"


class Output:
    """One named output of a DAG; without a name, one for each of the named streams that feed it."""

    def __init__(self, name: str | None = None) -> None:
        if not isinstance(name, str | None):
            raise ConfigError(f"The name of an Output must be a string, not {name!r}.")
        self.name = name

    def __repr__(self) -> str:
        return "Output()" if self.name is None else f"Output({quoted(self.name)})"


class PipelineKey:
    """One named output of a stage: what `stage["name"]` gives."""

    def __init__(self, unit: Stage[Any, Any], key: str) -> None:
        from typedflow.core.stage import Stage

        if not isinstance(unit, Stage):
            raise ConfigError(f"A PipelineKey belongs to a pipeline, not to {unit!r}.")
        require_port(unit.name, unit._contract.ports, key)
        self.unit = unit
        self.key = key

    @property
    def output_type(self) -> Any:
        return self.unit.output_type[self.key]

    def __repr__(self) -> str:
        return f"{self.unit.name}[{quoted(self.key)}]"
