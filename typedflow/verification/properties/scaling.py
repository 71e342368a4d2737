"""A picture of bytes keeps a usable range, which the dtype of its input makes known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import arrays_by_path, dtype_name, is_float, numbers_of, replaced
from typedflow.verification.breaches import Breach
from typedflow.verification.seedings import ORDINARY, Seeding
from typedflow.verification.sequences import StageSequence
from typedflow.verification.sizes import long_axes

# From black to white is 1 to 255 in the usual scales. Scaling twice gives under 0.02, and a normalizer
# for the range from 0 to 1 makes over 500 of bytes.
_NARROWEST, _WIDEST = 0.025, 500
_SEEDINGS = ORDINARY[:3]


def misscaled_pictures(sequence: StageSequence) -> Iterator[Breach]:
    for path, array in arrays_by_path(sequence.item).items():
        if dtype_name(array) != "uint8" or not _is_coloured(array):
            continue
        first, *others = (_bad_ranges(sequence, path, array, seeding) for seeding in _SEEDINGS)
        for output, span in first.items():
            if all(output in each for each in others):
                text = (
                    f"leaves a picture badly scaled: from black to white, {show_path(output)} changes by "
                    f"{span:.4g}. Look for a scaling of {show_path(path)} that is done twice or not at all."
                )
                yield Breach(sequence.places[-1], "scale", text)
                return


def _is_coloured(array: Any) -> bool:
    return 3 in array.shape and len(long_axes(array.shape)) > 1


def _bad_ranges(sequence: StageSequence, path: Path, array: Any, seeding: Seeding) -> dict[Path, float]:
    """By output, the unusable ranges from black to white, of pictures that grow with the input."""
    results = [
        sequence.results(replaced(sequence.item, path, np.full(array.shape, level)), seeding)
        for level in (0, 85, 255)
    ]
    if any(len(each) < len(sequence.places) for each in results):
        return {}
    black, grey, white = (
        {
            at: numbers_of(each)
            for at, each in arrays_by_path(result[-1]).items()
            if is_float(each) and _is_coloured(each)
        }
        for result in results
    )
    spans = {}
    for at in (each for each in black if each in grey and each in white):
        if black[at].shape == grey[at].shape == white[at].shape:
            third, span = (np.abs(each[at] - black[at]).max() for each in (grey, white))
            if span > 1e-5 and not _NARROWEST < span < _WIDEST and np.isclose(3 * third, span, 0.05):
                spans[at] = float(span)
    return spans
