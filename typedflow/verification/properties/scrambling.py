"""A reshape splits and merges axes, and moves none."""

from collections.abc import Iterator, Sequence

from typedflow.verification.arrays import arrays_by_path
from typedflow.verification.breaches import Breach
from typedflow.verification.moved_axes import Reshape
from typedflow.verification.reruns import result_of
from typedflow.verification.sizes import MOST_CHANNELS
from typedflow.verification.trial import Trial


def scrambles(usual: Trial, resized: Sequence[Trial]) -> Iterator[Breach]:
    """Sizes may be equal by chance, so a line counts only if it moves an axis of the input in every run."""
    for reshape in dict.fromkeys(usual.witness.reshapes):
        place, line, before, after = reshape
        if not _moves_input_axis(reshape, usual):
            continue
        again = [
            [each for each in trial.witness.reshapes if each[:2] == (place, line)]
            for trial in resized
            if place in trial.items
        ]
        if any(same and not any(each.moved_sizes() or _is_swap(each) for each in same) for same in again):
            continue
        item = usual.items[place]
        ends = arrays_by_path([item, result_of(place, item)]).values()
        is_declared = any(tuple(each.shape) in (before, after) for each in ends)
        # [32, 16] to [16, 32] may stack frames, unless it follows a size that changes.
        larger, smaller = max(moved := reshape.moved_sizes()), min(moved)
        follows = any(each.moved_sizes() - moved for same in again for each in same)
        is_certain = follows or larger % smaller != 0 or smaller <= MOST_CHANNELS
        if not is_certain and len(moved) == 2:
            continue
        text = (
            f"reshapes {list(before)} to {list(after)}, which keeps the order of the values, and so "
            "scrambles the axis that changes its place. Use permute or transpose to move an axis."
        )
        yield Breach(place, "reshape", text, is_declared and is_certain, line)


def _moves_input_axis(reshape: Reshape, trial: Trial) -> bool:
    arrays = arrays_by_path(trial.items.get(reshape.place)).values()
    return any(
        size > MOST_CHANNELS and size in each.shape for size in reshape.moved_sizes() for each in arrays
    )


def _is_swap(reshape: Reshape) -> bool:
    """Whether only axes of size 1 change their places, as that of a batch of one does."""
    return reshape.before != reshape.after and sorted(reshape.before) == sorted(reshape.after)
