"""The stages of a pipeline, each with its edge and the line of its code."""

import dis
import inspect
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any

from typedflow.core.adapters import is_module
from typedflow.core.chain import Chained
from typedflow.core.kinds import Collator, Processor
from typedflow.core.records import Patch
from typedflow.core.stage import Stage
from typedflow.schema.axes import Origin
from typedflow.schema.conditional import Conditional
from typedflow.schema.models import Forward
from typedflow.schema.nodes import ANYTHING, Instance, Record, Schema, Unknown, axes_in
from typedflow.schema.trace import Trace
from typedflow.support.tracebacks import PACKAGE, Line, users_line
from typedflow.verification.intents import Intent, intents_of
from typedflow.verification.unused_copies import unused_copy


class Place:
    """A stage at one place in a pipeline. One stage may stand at several."""

    def __init__(self, stage: Stage[Any, Any], trace: Trace, parent: "Place | None" = None) -> None:
        self.stage, self.trace, self.parent = stage, trace, parent
        self.edge, self.contract = trace.edge, trace.contract
        self.name = trace.edge.path or trace.edge.target
        # A copy of the stage from before its first call.
        self.unused: Place | None = None
        self.children = [
            Place(*child, self) for child in zip(stage._children(), trace.children().values(), strict=False)
        ]

    def walk(self) -> Iterator["Place"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def child(self, stage: object, name: str) -> "Place | None":
        """None for a stage that this one calls by itself, and not through an edge."""
        same = [each for each in self.children if each.stage is stage]
        return next((each for each in same if each.edge.target == name), next(iter(same), None))

    @cached_property
    def takes(self) -> Schema:
        """What it declares of its input. A model gets the keys that it names, and no others."""
        if not isinstance(self.contract, Forward):
            return self.contract.takes
        produced = self.edge.produced
        wants = self.contract.given(produced.fields if isinstance(produced, Record) else None).takes
        if not (isinstance(wants, Record) and wants.open):
            return wants
        known = {
            key: each for key, each in wants.fields.items() if each != ANYTHING or key not in wants.optional
        }
        return Record(known, wants.optional.intersection(known), open=not known)

    @property
    def selects(self) -> bool:
        """Whether it may keep an item from the stages that follow, or from the one inside it."""
        on_condition = isinstance(self.contract, Conditional) and self.contract.holds is None
        return on_condition or not (self.children or isinstance(self.stage, Processor))

    @property
    def collates(self) -> bool:
        """Whether its input is the samples of a batch."""
        return isinstance(self.stage, Collator) or any(each.collates for each in self.children[:1])

    @property
    def follows_collator(self) -> bool:
        """Whether its input is a batch."""
        produced = self.edge.produced
        return isinstance(produced, Record | Unknown) and produced.collated

    @property
    def may_follow_filter(self) -> bool:
        """Whether an earlier stage has picked or made a number of rows that the types do not give."""
        arriving = axes_in(self.edge.produced)
        return any(axis.size is None and axis.origin in (Origin.DRAWN, Origin.MADE) for axis in arriving)

    def item_of(self, schema: Schema) -> Schema:
        """Of a type of its input, that of one sample if it collates, and else the type itself."""
        return schema.args[0] if self.collates and isinstance(schema, Instance) and schema.args else schema

    @property
    def author(self) -> Any:
        """The object that the user wrote: the stage, or the function or model inside it."""
        return getattr(self.stage, "function", self.stage) if _is_built_in(type(self.stage)) else self.stage

    @property
    def is_model(self) -> bool:
        return is_module(self.author)

    @property
    def is_users(self) -> bool:
        """Whether a user wrote or assembled its code. The built-in stages have their own tests."""
        return not self.children and (self.line is not None or self.is_model)

    @property
    def blamed(self) -> "Place":
        """Where to report what it does as a whole: at the first stage of the user's in it, or at itself."""
        return next((each for each in self.walk() if each.is_users), self)

    def keep_unused_copy(self) -> bool:
        """Copy a user's stage before its first call, to see later what it keeps. False if that fails."""
        if self.author is self.stage and self.line:
            if (twin := unused_copy(self.stage)) is None:
                return False
            self.unused = Place(twin, self.trace)
        return True

    def intends(self, intent: Intent) -> bool:
        authors = [self.stage, self.author, *(self.author.modules() if self.is_model else ())]
        if any(intent in intents_of(each) for each in authors):
            return True
        if (parent := self.parent) is None:
            return False
        inherited = parent.stage._inherited_intents if isinstance(parent.stage, Chained) else ()
        return (parent.children.index(self), intent) in inherited or parent.intends(intent)

    @cached_property
    def line(self) -> Line | None:
        """Where its code returns, or begins if it does so in several lines. None for built-in code."""
        if self._function is None:
            return None
        code = self._function.__code__
        returns = {
            each.positions.lineno
            for each in dis.get_instructions(code)
            if each.opname.startswith("RETURN") and each.positions
        }
        only = returns.pop() if len(returns) == 1 else None
        return Line(Path(code.co_filename), only or code.co_firstlineno)

    @property
    def file(self) -> Path | None:
        return self.line and self.line.file

    def line_of(self, error: BaseException) -> Line | None:
        # The frames of NumPy's compiled code name files that seem to lie in the working folder.
        frames = [each for each in traceback.walk_tb(error.__traceback__) if package_of(each[0]) != "numpy"]
        return users_line(reversed(frames), self.file) or self.line

    def objects_in_reach(self) -> list[object]:
        """The attributes of the stage, and the variables outside its code that the code names."""
        found = [self.author, *vars(self.stage).values()]
        if self._function is not None:
            with suppress(ValueError):  # A variable of its closure is not bound yet.
                outside = inspect.getclosurevars(self._function)
                found += [*outside.nonlocals.values(), *outside.globals.values()]
        return found

    @cached_property
    def _function(self) -> FunctionType | None:
        """The user's code, unless the stage or the model is a built-in one."""
        author = self.author
        if author is self.stage:
            method = author.apply if isinstance(author, Patch) else author._body()
        else:
            method = author if inspect.isroutine(author) else getattr(author, "forward", author.__call__)
        function = inspect.unwrap(getattr(method, "__func__", method))
        return function if isinstance(function, FunctionType) and not _is_built_in(function) else None


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_built_in(definition: type | FunctionType) -> bool:
    return (definition.__module__ or "").partition(".")[0] in (PACKAGE.name, "torch")
