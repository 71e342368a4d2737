"""A picture of bytes keeps a usable range, which the dtype of its input makes known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from typedflow.schema.messages import Path, show_path
from typedflow.verification.arrays import arrays_by_path, dtype_name, is_float, numbers_of, replaced
from typedflow.verification.breaches import Breach
from typedflow.verification.draws import ORDINARY, Draw
from typedflow.verification.sequences import StageSequence
from typedflow.verification.sizes import MOST_CHANNELS

# From black to white is 1 to 255 in the usual scales. Scaling twice gives under 0.02, and a normalizer
# for the range from 0 to 1 makes over 500 of bytes.
_NARROWEST, _WIDEST = 0.025, 500
_DRAWS = ORDINARY[:3]


def misscaled_pictures(sequence: StageSequence) -> Iterator[Breach]:
    for path, array in arrays_by_path(sequence.item).items():
        if dtype_name(array) != "uint8" or not _is_coloured(array):
            continue
        first, *others = (_spans(sequence, path, array, draw) for draw in _DRAWS)
        for output, span in first.items():
            if all(output in each for each in others):
                text = (
                    f"leaves a picture badly scaled: from black to white, {show_path(output)} changes by "
                    f"{span:.4g}. Look for a scaling of {show_path(path)} that is done twice or not at all."
                )
                yield Breach(sequence.places[-1], "scale", text)
                return


def _is_coloured(array: Any) -> bool:
    return 3 in array.shape and sum(size > MOST_CHANNELS for size in array.shape) > 1


def _spans(sequence: StageSequence, path: Path, array: Any, draw: Draw) -> dict[Path, float]:
    """The unusable ones, among the pictures that grow in proportion to the input."""
    results = [
        sequence.results(replaced(sequence.item, path, np.full(array.shape, level)), draw)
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
