"""Running a stage on a case that lacks values, so that all that it may make of them is missing too."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.core.runtime.lazy import edited, held, peek
from typedflow.core.tape import TapeEntry
from typedflow.schema.wording import quoted
from typedflow.surrogate.missing import Missing, has_same_numbers, marked_missing, noting_looks

Run: TypeAlias = Callable[[AnyRecord], AnyRecord]

# Made-up values are positive, so this factor takes them across any threshold.
_FAR_OFF = -1e9


def run_on_missing(entry: TapeEntry, run: Run, record: AnyRecord) -> AnyRecord:
    """Run a stage, and mark as missing what it may have made of missing values that it took out of torch."""
    use = entry.use
    with noting_looks() as seen:
        try:
            after = run(record)
        except Exception as error:
            if seen and (use.new_keys or not use.exact):
                error.add_note(f"The case lacks {quoted(seen[0].key)}, so the stage got made-up values.")
            if not seen or use.new_keys or not use.exact:
                raise
            # It objects to the made-up values, but its contract tells what it would have changed.
            changes = [key for key in use.changes if key in record]
            return edited(record, {key: Missing.blank(record[key].shape, seen[0].key) for key in changes})
    if not seen:
        return after
    if use.exact:
        return edited(
            after, marked_missing({key: after[key] for key in use.gives if key in after}, {}, seen[0])
        )
    # What it also makes without them cannot depend on them.
    known = edited(record, {}, _missing(record))
    return marked_missing(after, {**known, **result_or_empty(run, known)}, seen[0])


def with_hidden_uses(entry: TapeEntry, run: Run, record: AnyRecord, after: AnyRecord) -> AnyRecord:
    """`after`, with each result as `Missing` that changes when the missing values do.

    This finds what `Missing` cannot follow: a branch that was not taken, or `torch.Tensor(x)`.
    """
    use = entry.use
    missing = {key: each for key, each in _missing(record).items() if not use.exact or key in use.reads}
    made = {key: each for key, each in held(after).items() if type(each) is Tensor}
    if use.exact:
        made = {key: made[key] for key in use.gives if key in made}
    if not missing or not made:
        return after
    other = result_or_empty(
        run, edited(record, {key: each.nan_to_num(1) * _FAR_OFF for key, each in missing.items()})
    )
    differing = [key for key, each in made.items() if key in other and not has_same_numbers(each, other[key])]
    # A stage that draws by itself differs from run to run.
    again = result_or_empty(run, record) if differing else {}
    dependent = {key: made[key] for key in differing if has_same_numbers(made[key], peek(again, key))}
    return edited(after, marked_missing(dependent, {}, next(iter(missing.values()))))


def _missing(record: AnyRecord) -> dict[str, Missing]:
    return {key: each for key, each in held(record).items() if isinstance(each, Missing)}


def result_or_empty(run: Run, record: AnyRecord) -> AnyRecord:
    """What a stage makes of made-up values, or an empty record if it refuses them."""
    with noting_looks(), suppress(Exception):
        return run(record)
    return {}
