"""Going through a data set's cases, here or on workers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Protocol, TypeVar

from typedflow.runners.executors import open_executor, ordered_map
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

Result = TypeVar("Result")


class Progress(Protocol):
    def __call__(self, items: Iterable[Result], description: str, total: int, /) -> Iterable[Result]: ...


def no_progress(items: Iterable[Result], description: str, total: int) -> Iterable[Result]:
    return items


@contextmanager
def map_cases(
    function: Callable[[str], Result], cases: list[str], workers: int, scheduler: str | None
) -> Iterator[Iterator[Result | DataError]]:
    """The result or the fault of each of `cases`, in order. Local workers stop when the block is left."""
    job = partial(_result_or_fault, function)
    with (
        open_executor(workers, scheduler) as executor,
        # The function may hold a store's manifest or a user's data set, which grow with the cases.
        closing(ordered_map(job, cases, executor=executor, describe=_describe, resident=True)) as results,
    ):
        yield results


def refuse_bad_cases(faults: Mapping[str, DataError]) -> None:
    """Raise one error that names each case. It has the first fault, and the others as its notes."""
    if len(faults) == 1:
        raise next(iter(faults.values()))
    if faults:
        first, *others = (" ".join([str(each), *getattr(each, "__notes__", ())]) for each in faults.values())
        error = DataError(f"{len(faults):,} cases are bad: {', '.join(map(quoted, faults))}. In {first}")
        for fault in others:
            error.add_note(f"In {fault}")
        raise error


def _result_or_fault(function: Callable[[str], Result], case: str) -> Result | DataError:
    try:
        return function(case)
    except DataError as error:
        # A new error, as this one's traceback would keep the case in memory.
        fault = DataError(str(error))
        for note in getattr(error, "__notes__", ()):
            fault.add_note(note)
        return fault


def _describe(case: str) -> str:
    return f"case {quoted(case)}"
