"""Following a case's outputs through stages, so that a model's values can be taken back the same way.

Nothing is known of a user's stage, so it is watched: the targets that it gives must come back, through its
inverse and in some order of the rows, as those that it got.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.records import AnyRecord
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import SampleField

# For each row that a stage gave, the row that it got; None where they kept their places.
Order: TypeAlias = Tensor | None

Span: TypeAlias = tuple[float, float]

# Large stand-ins survive the subtraction of an ambient pressure. Fractions suit a logit or a clamp.
SPANS = ((1.0, 1000.0), (0.1, 0.9))
_TOLERANCE = 1e-3
_AUGMENTATION = 'If it serves training only, list it under the config\'s "augmentations".'


class Link(NamedTuple):
    """One stage on the way from a sample to a batch."""

    name: str
    run: Callable[[AnyRecord], AnyRecord]
    undo: Callable[[AnyRecord], AnyRecord]
    # Whether it is typedflow's own, so that it keeps the rows and its inverse is right.
    trusted: bool
    may_reorder: bool = False
    # The part of its input that its output stands for.
    part: Callable[[AnyRecord], AnyRecord] = dict


class Passage(NamedTuple):
    """What one call of a stage did to the outputs."""

    link: Link
    # The key of each output before the stage, and after it.
    keys: dict[str, tuple[str, str]]
    # What the stage gave, which holds the case's own values for its inverse.
    context: AnyRecord
    orders: dict[str | None, Order]


def stand_in(shape: Iterable[int], span: Span, seed: int = 0) -> Tensor:
    """Values in place of a target. They are distinct, so that they show where each row goes."""
    values = torch.empty(tuple(shape), dtype=torch.float32)
    return values.uniform_(*span, generator=torch.Generator().manual_seed(seed))


class Follower:
    """Runs stages on one case, and keeps track of its outputs.

    `positions` gives each domain's own position key, and the one that its chunks have. The `made_up` keys
    hold stand-ins, and so must have no effect on the `inputs`.
    """

    def __init__(
        self,
        outputs: Mapping[str, SampleField],
        positions: Mapping[str, tuple[str, str]],
        made_up: Iterable[str],
        inputs: Collection[str],
        span: Span,
    ) -> None:
        self._span = span
        self._outputs, self._positions, self._inputs = outputs, positions, inputs
        self._made_up = set(made_up)
        self._next_names = {**{key: f"{key}_target" for key in outputs}, **dict(positions.values())}
        # The key under which each output and position stands by now.
        self._names = {key: key for key in self._next_names}
        self._passages: list[Passage] = []

    def branch(self) -> "Follower":
        """A follower that goes on from here, and takes values back to here."""
        twin = Follower(self._outputs, self._positions, self._made_up, self._inputs, self._span)
        twin._names = dict(self._names)
        return twin

    def forward(self, links: Iterable[Link], record: AnyRecord) -> AnyRecord:
        for link in links:
            after = link.run(record)
            if not link.trusted:
                self._find_dependents(link, record, after)
            keys = self._renamed(link, link.part(record), after)
            if not link.trusted:
                self._passages.append(
                    self._passage(link, keys, after, self._watch(link, keys, record, after))
                )
            elif any(
                after[new] is not record[old] for key, (old, new) in keys.items() if key in self._outputs
            ):
                self._passages.append(self._passage(link, keys, after, {}))
            record = after
        return record

    def real(self, record: AnyRecord) -> dict[str, Any]:
        """The record without the stand-ins, and without what was made of them."""
        made_up = {self._names.get(key, key) for key in self._made_up}
        return {key: value for key, value in record.items() if key not in made_up}

    def backward(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Outputs as `[rows, width]` or `[width]`, from where the stages ended to where they began."""
        values = dict(values)
        for passage in reversed(self._passages):
            values.update(self._undone(passage, values))
            for key, value in values.items():
                values[key] = _put_back(value, passage.orders.get(self._outputs[key].domain))
        return values

    def _renamed(self, link: Link, before: AnyRecord, after: AnyRecord) -> dict[str, tuple[str, str]]:
        """Note the new keys, and give the old and the new one of whatever passed the stage."""
        passed = {}
        for key, old in self._names.items():
            new = next((name for name in (self._next_names[key], old) if name in after), None)
            if new is None and old in before and not link.trusted:
                new = next((name for name, value in after.items() if _same(value, before[old])), None)
            self._names[key] = new or old
            if old not in before:
                continue
            if new is not None and (link.trusted or _has_rows_like(after[new], before[old])):
                passed[key] = (old, new)
            elif key in self._outputs and not link.trusted:
                raise _refusal(
                    link,
                    f"{quoted(key)} goes into something else, so its units and rows cannot be followed. Keep "
                    "its key in the batch beside what is made of it, or pack it in the training loop.",
                )
        return passed

    def _passage(
        self,
        link: Link,
        keys: Mapping[str, tuple[str, str]],
        after: AnyRecord,
        orders: dict[str | None, Order],
    ) -> Passage:
        outputs = {key: names for key, names in keys.items() if key in self._outputs}
        if link.trusted:
            # A case's own values are all that is needed, and the rest may be large.
            context = {
                key: each for key, each in after.items() if isinstance(each, Tensor) and each.ndim == 1
            }
        else:
            context = {**self.real(after), **{new: after[new] for _, new in outputs.values()}}
        return Passage(link, outputs, context, orders)

    def _undone(self, passage: Passage, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        link, record = passage.link, dict(passage.context)
        keys = {key: names for key, names in passage.keys.items() if key in values}
        for key, (_, new) in passage.keys.items():
            if link.trusted:
                record.pop(new, None)
                record.update({new: values[key]} if key in values else {})
            elif key in values:
                record[new] = values[key].reshape(record[new].shape).to(record[new].device)
            else:
                # A true value must not leak into the others.
                record[new] = torch.full_like(record[new], torch.nan, dtype=torch.float32)
        try:
            undone = {**record, **link.undo(record)} if keys else {}
        except KeyError as error:
            cause = (
                "which depends on the targets" if error.args[0] in self._made_up else "which it did not give"
            )
            raise _refusal(link, f"its inverse needs {quoted(error.args[0])}, {cause}.") from error
        found = {key: undone.get(old, undone[new]) for key, (old, new) in keys.items()}
        for key, value in found.items():
            if not isinstance(value, Tensor) or value.numel() != values[key].numel():
                raise _refusal(link, f"its inverse does not give {quoted(key)} back in its shape.")
        return {
            key: value.to("cpu", torch.float32).reshape(values[key].shape) for key, value in found.items()
        }

    def _find_dependents(self, link: Link, before: AnyRecord, after: AnyRecord) -> None:
        """Run the stage on other stand-ins, to see what it makes of them."""
        names = [name for key in self._made_up if _is_float(before.get(name := self._names.get(key, key)))]
        known = {*names, *(self._next_names.get(key) for key in self._made_up)}
        changed = [key for key in after if key not in known and not _same(after[key], before.get(key))]
        if not names or not changed:
            return
        other = link.run(
            {
                **before,
                **{name: stand_in(before[name].shape, self._span, 1).to(before[name]) for name in names},
            }
        )
        differing = [key for key in changed if not _same(after[key], other.get(key))]
        # What differs on the same input too is merely random.
        again = link.run(before) if differing else {}
        dependent = [key for key in differing if _same(after[key], again.get(key))]
        if needed := [key for key in dependent if key in self._inputs]:
            absent = listed(sorted(self._made_up))
            raise _refusal(
                link, f"what it makes of {listed(needed)} depends on {absent}, which the case lacks."
            )
        self._made_up.update(dependent)

    def _compare_with_anchors(self, link: Link, before: AnyRecord, after: AnyRecord) -> None:
        """In training, anchors have no queries beside them, so a stage may know nothing of those."""
        for domain in self._positions:
            for field in ("position", "features"):
                keys = anchors, queries = f"{domain}_anchor_{field}", f"{domain}_query_{field}"
                kept = [_same(before[key], after[key]) for key in keys if key in before and key in after]
                if kept == [False, True]:
                    raise _refusal(
                        link,
                        f"it changes {quoted(anchors)}, but not {quoted(queries)}, under which predict gives "
                        'the model its rows. List the stage under the config\'s "transforms".',
                    )

    def _watch(
        self, link: Link, keys: Mapping[str, tuple[str, str]], before: AnyRecord, after: AnyRecord
    ) -> dict[str | None, Order]:
        """The order of each domain's rows after a stage. Refuses a stage that cannot be undone."""
        outputs = [key for key in keys if key in self._outputs]
        # Zeros, say, would show neither a change of order nor one of scale.
        if flat := [keys[key][0] for key in outputs if _is_constant(before[keys[key][0]])]:
            before = {
                **before,
                **{name: stand_in(before[name].shape, self._span).to(before[name]) for name in flat},
            }
            after = link.run(before)
        part = link.part(before)
        got = {key: _rows(part[old]) for key, (old, _) in keys.items()}
        gave = {key: _rows(after[new], got[key].shape[1]) for key, (_, new) in keys.items()}
        for key in keys:
            if len(gave[key]) != len(got[key]):
                left = f"it left {len(gave[key])} of the {len(got[key])} rows of {quoted(key)}"
                raise _refusal(link, f"{left}, but all must be predicted. {_AUGMENTATION}")
        changed = [key for key in keys if not _same(gave[key], got[key])]
        self._compare_with_anchors(link, before, after)
        if not changed:
            return {}
        restored = self._undone(self._passage(link, keys, after, {}), {key: gave[key] for key in outputs})
        orders: dict[str | None, Order] = {}
        for domain in (*self._positions, None):
            position = self._positions[domain][0] if domain else None
            own = [key for key in outputs if self._outputs[key].domain == domain]
            moved = [
                key for key in changed if key in (position, *own) and _is_rearranged(gave[key], got[key])
            ]
            if position in keys and position not in changed:
                # Targets that leave their points behind are no new order.
                moved = []
            for order in _likely_orders(link, moved, position, got, gave):
                checked = own if order is not None else [key for key in own if key in changed]
                wrong = [
                    key
                    for key in checked
                    if not _is_close(_put_back(restored[key], order), got[key], after[keys[key][1]].dtype)
                ]
                if not wrong:
                    orders[domain] = order
                    break
            else:
                raise _refusal(link, _why_not_restored(link, wrong, restored, gave))
            if order is None and link.may_reorder and position in changed and not own:
                raise _refusal(
                    link, f"it changes both the order and the values of {quoted(position)}. Part the two."
                )
        return orders


def _likely_orders(
    link: Link,
    moved: Collection[str],
    position: str | None,
    got: Mapping[str, Tensor],
    gave: Mapping[str, Tensor],
) -> Iterator[Order]:
    """A mirror may map a body's points onto each other and still keep its rows, so both are tried."""
    if not link.may_reorder:
        yield None
    if moved:
        before, after = (_row_hashes(torch.cat([rows[key] for key in moved], 1)) for rows in (got, gave))
        # Rows at one place are one to a model; rows that merely have equal targets are not.
        if position in moved or len(np.unique(before)) == len(before):
            order = np.empty(len(before), np.int64)
            order[np.argsort(after, kind="stable")] = np.argsort(before, kind="stable")
            yield torch.from_numpy(order)
    if link.may_reorder:
        yield None


def _why_not_restored(
    link: Link, wrong: list[str], restored: Mapping[str, Tensor], gave: Mapping[str, Tensor]
) -> str:
    changes = f"it changes the values{' or the order' * link.may_reorder} of {listed(wrong)}"
    if all(_same(restored[key], gave[key]) for key in wrong):
        return f"{changes}, and has no method `inverse(record)` that undoes that. {_AUGMENTATION}"
    return f"{changes}, and its inverse does not give them back."


def _refusal(link: Link, cause: str) -> CheckError:
    return CheckError(f"predict cannot go through {link.name}: {cause}")


def _put_back(values: Tensor, order: Order) -> Tensor:
    return values if order is None else torch.empty_like(values).index_copy_(0, order, values)


def _rows(value: Tensor, width: int | None = None) -> Tensor:
    return value.detach().to("cpu", torch.float32).reshape(-1, width or value.shape[-1])


def _has_rows_like(value: object, before: Tensor) -> bool:
    return isinstance(value, Tensor) and (
        value.shape[-1:] == before.shape[-1:]
        or value.numel() == before.numel() == max(value.shape, default=1)
    )


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _is_constant(value: Tensor) -> bool:
    rows = _rows(value)
    return not rows.any() or bool(len(rows) > 1 and (rows == rows[0]).all()) or bool(rows.isnan().all())


def _same(first: object, second: object) -> bool:
    if first is second:
        return True
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        alike = (first.shape, first.dtype, first.device) == (second.shape, second.dtype, second.device)
        return alike and (torch.equal(first, second) or torch.allclose(first, second, 0, 0, equal_nan=True))
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return isinstance(first, int | float | str) and isinstance(second, int | float | str) and first == second


def _is_close(restored: Tensor, original: Tensor, stored_as: torch.dtype) -> bool:
    precision = 2 * torch.finfo(stored_as).eps if stored_as.is_floating_point else 0
    finite = original.nan_to_num(0, 0, 0)
    spread = finite.amax(0) - finite.amin(0) if len(finite) > 1 else finite[0].abs()
    # A turn mixes the columns, and so brings the rounding of the largest to all.
    allowed = (_TOLERANCE * spread).clamp(min=max(precision, 1e-5) * float(finite.abs().max()))
    return bool((((restored - original).abs() <= allowed) | ~original.isfinite()).all())


def _row_hashes(rows: Tensor) -> NDArray[np.uint64]:
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.numpy().view(np.uint32).T:
        hashes = (hashes + column + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _is_rearranged(after: Tensor, before: Tensor) -> bool:
    """Whether both have the same rows, in whatever order."""
    return bool(_row_hashes(after).sum() == _row_hashes(before).sum())
