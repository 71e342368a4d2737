"""The one tolerance, and the one form of a refusal."""

from contextlib import contextmanager

import numpy as np

from typedflow import TypedflowError

# A share of a field's largest magnitude, or of 1. It allows for float32 through ten steps and a log scale.
TOLERANCE = 5e-5


def to_numpy(tensor) -> np.ndarray:
    return np.asarray(tensor).astype(np.float64)


def assert_close(actual, expected: np.ndarray, what: str) -> None:
    actual = to_numpy(actual)
    assert actual.shape == expected.shape, f"{what} has the shape {actual.shape}, not {expected.shape}"
    allowed = TOLERANCE * np.nanmax(np.abs(expected), initial=1)
    wrong = ~((np.abs(actual - expected) <= allowed) | (np.isnan(actual) & np.isnan(expected)))
    assert not wrong.any(), (
        f"{what}: {wrong.sum()} of {wrong.size} values are wrong. At {np.argwhere(wrong)[0].tolist()} it has "
        f"{actual[wrong][0]:.7g}, not {expected[wrong][0]:.7g}"
    )


@contextmanager
def refused(reason: str):
    try:
        yield
    except TypedflowError:
        return
    raise AssertionError(f"not refused, although {reason}")
