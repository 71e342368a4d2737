"""What a pipeline holds: what would give wrong batches in this loader, and what has a state."""

import dis
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from torch.nn import Module, Parameter

from typedflow.core.conditional import When
from typedflow.core.stage import Stage, configuration
from typedflow.core.tape import augments
from typedflow.loader.cases import has_held_out_cases
from typedflow.loader.state import Stateful
from typedflow.schema.errors import ConfigError

# A longer list or dict is data, and going through it would delay every pass.
_MOST_ENTRIES = 1000
# No function of these packages refers to a user's objects by a global name.
_LIBRARIES = ("typedflow", "torch", "numpy")


def refuse_augmented_evaluation(pipeline: Stage[Any, Any], dataset: object, fixed_sampling: bool) -> None:
    augmenting = (stage for stage, part in parts_of(pipeline) if augments(part))
    stage = next(augmenting, None)
    if stage is not None and (fixed_sampling or has_held_out_cases(dataset)):
        reason = "fixed_sampling is for evaluation" if fixed_sampling else "these cases are held out"
        raise ConfigError(
            f"{stage.name} augments its samples, but {reason}, so the results would be those of changed "
            "cases. Give this Loader pipeline.for_evaluation(), which leaves out the steps under a config's "
            '"augmentations", or build a pipeline without that stage. If you mean to augment them, pass '
            "allow_augmentations=True."
        )


def refuse_training_in_workers(pipeline: Stage[Any, Any]) -> None:
    for stage, part in parts_of(pipeline):
        weights = part.parameters() if isinstance(part, Module) else [part]
        if any(isinstance(each, Parameter) and each.requires_grad for each in weights):
            raise ConfigError(
                f"{stage.name} has weights to train ({type(part).__name__}), and the Loader's workers would "
                "run on copies of them that training does not reach. Take the model out of the pipeline and "
                "call it in your loop, or pass num_workers=0. If its weights are meant to stay, call its "
                "requires_grad_(False). If the stage only reads a setting of it, give the stage that value."
            )


def stages_with_state(pipeline: Stage[Any, Any]) -> list[Stateful]:
    """The stages that a loader's state includes. Models are left out, as their weights are saved apart."""
    stages = (stage for stage, part in parts_of(pipeline) if part is stage and not isinstance(part, Module))
    return [stage for stage in stages if isinstance(stage, Stateful)]


def parts_of(pipeline: Stage[Any, Any]) -> Iterator[tuple[Stage[Any, Any], object]]:
    """All that the pipeline may run, each with the nearest stage that holds it."""
    # Holding each part keeps its id from being used again.
    seen: dict[object, object] = {}
    waiting: list[tuple[Stage[Any, Any], object]] = [(pipeline, pipeline)]
    while waiting:
        stage, part = waiting.pop()
        # A bound method is made anew on each access.
        key = (id(part.__self__), id(part.__func__)) if isinstance(part, MethodType) else id(part)
        if key in seen or (isinstance(part, When) and part.condition is False):
            continue
        seen[key] = part
        stage = part if isinstance(part, Stage) else stage
        if isinstance(part, Parameter | Stage) or callable(part):
            yield stage, part
        waiting += [(stage, each) for each in _held_by(part)]


def _held_by(part: object) -> Iterable[object]:
    if isinstance(part, Stage):
        return [*configuration(part).values(), *part._children(), part._body()]
    if isinstance(part, dict | list | tuple | set | frozenset):
        return () if len(part) > _MOST_ENTRIES else part.values() if isinstance(part, dict) else part
    if isinstance(part, partial):
        return part.func, part.args, part.keywords
    if isinstance(part, MethodType):
        runs_owner = part.__name__ in ("forward", "__call__") or isinstance(part.__self__, Stage)
        return [part.__self__ if runs_owner else None, *_named_by(part.__func__, part.__self__)]
    if isinstance(part, FunctionType):
        return _named_by(part, None)
    if callable(part) and not isinstance(part, type):
        return [*_attributes(part).values(), *_named_by(type(part).__call__, part)]
    return ()


def _named_by(function: object, owner: object) -> list[object]:
    """What a function refers to. Of `self`, which may be a whole LightningModule, only what it names."""
    if not isinstance(function, FunctionType):
        return []
    enclosed = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            enclosed[name] = cell.cell_contents
    owner = enclosed.pop("self", owner)
    named = [*enclosed.values(), function.__defaults__, function.__kwdefaults__]
    if function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
        return named
    attributes = _attributes(owner)
    for name, is_global in _names_in(function.__code__):
        if is_global or name in attributes:
            named.append((function.__globals__ if is_global else attributes).get(name))
        elif isinstance(method := getattr(type(owner), name, None), FunctionType):
            named.append(MethodType(method, owner))
    return named


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> list[tuple[str, bool]]:
    """The globals and attributes that code reads, also in its comprehensions, and which are globals."""
    reads = [each for each in dis.get_instructions(code) if each.opcode in dis.hasname]
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*((each.argval, each.opname == "LOAD_GLOBAL") for each in reads), *inner]


def _attributes(owner: object) -> Mapping[str, object]:
    own = getattr(owner, "__dict__", {})
    return {**own, **owner._modules, **owner._parameters} if isinstance(owner, Module) else own
