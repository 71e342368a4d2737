"""Whether a step's inverse holds for what a batch has of a case: some of its rows, perhaps turned."""

from collections.abc import Collection, Iterator

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes
from typedflow.core.tape import TapeEntry
from typedflow.schema.wording import quoted
from typedflow.surrogate.guard import comes_back
from typedflow.surrogate.missing import Missing, bare, has_same_numbers, noting_looks

# A mirror leaves some cases as they are, so several seeds are tried for one that it turns.
_SEEDS = range(200)


def faults_on_some_rows(
    entry: TapeEntry, case: AnyRecord, on_rows: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Each key whose inverse depends on other rows, with the message. It is tried on half of the rows."""
    assert entry.undo is not None
    plain = _plain(case)
    if any(len(plain[key]) == 1 for key in on_rows):
        return

    def half(record: AnyRecord, start: int) -> AnyRecord:
        return {key: each[start::2] if key in on_rows else each for key, each in record.items()}

    with noting_looks():
        undone = entry.undo(plain)
        halves = [(entry.undo(half(plain, start)), half(undone, start)) for start in (0, 1)]
    for key in undone.keys() & plain.keys():
        if not has_same_numbers(undone[key], plain[key]) and not all(
            comes_back(found[key], wanted[key], wanted[key]) for found, wanted in halves
        ):
            yield (
                key,
                (
                    f"The inverse of {entry.path} makes {quoted(key)} of several rows, and a batch has only "
                    "some of the case's. Let the step add what it finds as a key, and its inverse use that."
                ),
            )


def faults_when_turned(entry: TapeEntry, turn: TapeEntry, case: AnyRecord) -> Iterator[tuple[str, str]]:
    """Each key for which undoing and turning a case do not commute, with the message."""
    assert entry.undo is not None
    plain = _plain(case)
    with noting_looks():
        for seed in _SEEDS:
            turned = _turned(turn, plain, seed)
            if not all(has_same_numbers(each, turned.get(key)) for key, each in plain.items()):
                break
        undone = {**plain, **entry.undo(plain)}
        first, second = _turned(turn, undone, seed), {**turned, **entry.undo(turned)}
    for key, value in undone.items():
        if (
            key in first
            and not has_same_numbers(value, plain.get(key))
            and not comes_back(second[key], first[key], first[key])
        ):
            yield (
                key,
                (
                    f"The inverse of {entry.path} does not hold for {quoted(key)} once {turn.path} has "
                    "moved the case. Undo the batches of `pipeline.for_evaluation()`, or let the step "
                    "take its directions from vectors of the case."
                ),
            )


def _turned(turn: TapeEntry, case: AnyRecord, seed: int) -> AnyRecord:
    # A stage's own seed would outweigh the runner's, but every stage's draws follow the index.
    turned: AnyRecord = run_item(
        turn.stage, {**case, "index": seed}, position=0, seed=0, modes=Modes(), edge=turn.edge
    )[0]
    return {key: each for key, each in turned.items() if key != "index"}


def _plain(case: AnyRecord) -> AnyRecord:
    """The case with numbers in place of missing values. Any will do, as both sides of a test get the same."""
    return {
        key: bare(each).nan_to_num(1) if isinstance(each, Missing) else each for key, each in case.items()
    }
