"""Stages that stand in for the user's own steps, so that a config builds without their code."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, ClassVar

from typedflow.aero.config.steps import BUILT_IN, SECTIONS, listed_steps
from typedflow.analysis.project import project_at
from typedflow.core.kinds import Processor
from typedflow.lsp.configs.exchange import OwnSteps
from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.schema.contracts import Edits, Untyped
from typedflow.schema.edges import INPUT, Contract, Slot, connect
from typedflow.schema.effects.base import Unseen
from typedflow.schema.effects.frames import Turns
from typedflow.schema.errors import TypedflowError, TypeMismatchException
from typedflow.schema.nodes import ANY_RECORD
from typedflow.schema.wording import nearest

_UNTYPED = Untyped(on_records=True)
UNDECLARED_STEP = DeclaredStep({}, frozenset(), True, frozenset(), lambda arguments: _UNTYPED)


class StandIn(Processor[Any, Any]):
    """It has the contract that a step declares. Where that says nothing, it errs towards no finding."""

    declared: ClassVar[DeclaredStep]

    def __init__(self, /, **arguments: Any) -> None:
        super().__init__(name=arguments.get("name"))
        self._arguments = arguments

    def __call__(self, sample: Any, /) -> Any:
        raise TypedflowError(f"{self.name} only stands in for a step, and cannot run.")

    def inverse(self, record: Any) -> Any:
        return record

    def _declared_contract(self) -> Contract:
        try:
            contract = self.declared.contract_for(self._arguments)
            # The step's constructor would refuse or convert an argument that its effects cannot take.
            use = contract.use(ANY_RECORD)
            with suppress(TypeMismatchException):
                connect(ANY_RECORD, INPUT, Slot(self.name, contract))
        except (TypedflowError, TypeError, ValueError, AttributeError):
            return _UNTYPED
        if not all(isinstance(key, str) for key in (*use.reads, *use.gives, *use.fills)):
            return _UNTYPED
        if isinstance(contract, Edits):
            # A step that turns a case learns the kinds of the data spec through its hook `for_spec`.
            return Edits(tuple(each for each in contract.effects if not isinstance(each, Turns)))
        return contract


def stand_in(name: str, declared: DeclaredStep) -> type[StandIn]:
    parameters = [
        Parameter(
            key, Parameter.KEYWORD_ONLY, default=Parameter.empty if key in declared.required else Unseen.VALUE
        )
        for key in declared.parameters
    ]
    parameters += [Parameter("_others", Parameter.VAR_KEYWORD)] * declared.takes_any
    members = {
        "declared": declared,
        "_key_parameters": declared.key_parameters,
        "__signature__": Signature(parameters),
        "__doc__": "A step of this project.\n\nArgs:\n"
        + "".join(f"    {key}: `{annotation}`\n" for key, annotation in declared.parameters.items()),
    }
    return type(name, (StandIn,), members)


def stand_ins_for(document: Mapping[str, object], path: Path, steps: OwnSteps) -> list[type[StandIn]]:
    """The stand-ins that a config needs. A step that gets none is reported as unknown."""
    foreign = {name for name in _step_names(document) if name not in BUILT_IN}
    if not foreign:
        return []
    if (own := steps()) is None:
        return [stand_in(name, UNDECLARED_STEP) for name in foreign if name.isidentifier()]
    declared = dict(own)
    # A program may offer its stages in code, unless the project says where they are.
    if not project_at(path.parent).stages:
        unknown = [name for name in foreign if not nearest(name, [*BUILT_IN, *declared])]
        declared |= {name: UNDECLARED_STEP for name in unknown if name.isidentifier()}
    return [stand_in(name, each) for name, each in declared.items()]


def _step_names(document: Mapping[str, object]) -> Iterator[str]:
    for section in SECTIONS:
        steps = listed_steps(document.get(section))
        for step in steps if isinstance(steps, list) else ():
            if isinstance(step, dict) and isinstance(name := step.get("stage"), str):
                yield name
