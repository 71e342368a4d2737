"""Runs every check on a scenario."""

import warnings
from pathlib import Path

import torch

import typedflow

from .reference.scenario import Scenario
from .trial import Trial


def find_faults(scenario: Scenario, folder: Path, kind: type[Trial]) -> dict[str, Exception]:
    """What each failed check raised. One fault hides no other, unless the trial cannot be set up."""
    faults = {}
    with warnings.catch_warnings(), typedflow.debug(scenario.debug), torch.random.fork_rng(devices=[]):
        # No scenario gives cause for a warning.
        warnings.simplefilter("error", typedflow.TypedflowWarning)
        try:
            trial = kind(scenario, folder)
        except Exception as fault:
            return {"setting up": fault}
        for check in kind.checks:
            # A pipeline that is called without a loader draws from torch's generator.
            torch.manual_seed(scenario.seed)
            try:
                check(trial)
            except Exception as fault:
                faults[check.__name__] = fault
    return faults
