"""What may make a sound case differ from the others: its conditioning, and its geometry."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.outliers import Mask, logarithm
from typedflow.data.formats.protocol import Floats

Covariates = dict[tuple[str, int], Floats]
"""Numbers for each case of a cohort that its values may go with, by their key and their place within it."""


@dataclass(frozen=True)
class Circumstances:
    cohorts: Mapping[str, Cohort]

    def conditioning(self, cohort: Cohort) -> dict[str, Floats]:
        return {
            key: cohort.beside(each, each.mean)
            for key, each in self.cohorts.items()
            if each.field.role == "conditioning" and key != cohort.key
        }

    def explains(self, cohort: Cohort, odd: Mask) -> Mask:
        """Which of the `odd` cases have conditioning of their own, such as the one negative angle."""
        explained = np.zeros(len(cohort), bool)
        for values in self.conditioning(cohort).values() if odd.any() and not odd.all() else ():
            low, high = np.fmin.reduce(values[~odd]), np.fmax.reduce(values[~odd])
            margin = (high - low) / 2 + 0.05 * np.maximum(-low, high)
            is_beyond = (values < low - margin) | (values > high + margin)
            has_own_sign = (np.sign(values) < np.sign(low)) | (np.sign(values) > np.sign(high))
            is_only_zero = (values == 0) & (values[~odd] != 0).all(axis=0)
            explained |= (is_beyond | has_own_sign | is_only_zero).any(axis=1)
        return explained & odd

    def inputs(self, cohort: Cohort) -> Covariates:
        """The covariates that a field's log scale may follow. The first of each key is a logarithm."""
        found: Covariates = {}
        for key, values in self.conditioning(cohort).items():
            forms = [logarithm(lengths(values)), *values.T[:8]]
            found |= {(key, count): each for count, each in enumerate(forms)}
        for key, each in self.cohorts.items():
            # Distances and areas go with a body's size, and areas with the number of its cells.
            if each.field.role == "position" and cohort.field.role != "output":
                found[key, 0] = cohort.beside(each, logarithm(each.size))
                found[key, 1] = cohort.beside(each, np.log(each.rows))
        return found

    def results(self, cohort: Cohort) -> Covariates:
        """The scales of the other outputs, which stand in for conditioning that the spec does not have."""
        return {
            (key, 0): cohort.beside(each, logarithm(each.spread))
            for key, each in self.cohorts.items()
            if each.field.role == "output" and key != cohort.key
        }
