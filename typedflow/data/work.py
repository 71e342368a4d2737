"""Going through a data set's cases, here or on workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Protocol, TypeVar

from typedflow.runners.executors import open_executor, ordered_map
from typedflow.schema.wording import quoted

Result = TypeVar("Result")


class Progress(Protocol):
    def __call__(self, items: Iterable[Result], description: str, total: int, /) -> Iterable[Result]: ...


def no_progress(items: Iterable[Result], description: str, total: int) -> Iterable[Result]:
    return items


@contextmanager
def map_cases(
    function: Callable[[str], Result], cases: list[str], workers: int, scheduler: str | None
) -> Iterator[Iterator[Result]]:
    """The results in the order of `cases`. Local workers have stopped once the block is left."""
    with (
        open_executor(workers, scheduler) as executor,
        closing(ordered_map(function, cases, executor=executor, describe=_describe)) as results,
    ):
        yield results


def _describe(case: str) -> str:
    return f"case {quoted(case)}"
