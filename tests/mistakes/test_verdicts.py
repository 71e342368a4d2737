"""What `typedflow check --run` says of each mistake, and that it says nothing of the twins."""

import importlib
import warnings
from pathlib import Path

import pytest
import torch

from typedflow import TypedflowWarning, VerificationError, WiringError, verify

# "refused" (an error or a warning at build) and "fault" fail the check.
# "warning" and "unverified" fail it with --strict.
VERDICTS = {
    "attention_runs_along_the_batch": "warning",
    "blank_slice_divides_by_zero": "warning",
    "colour_channels_reversed_twice": "passed",
    "edge_offsets_not_accumulated": "fault",
    "flipped_boxes_keep_corner_order": "passed",
    "head_masks_tiled_in_wrong_order": "warning",
    "image_and_mask_turned_apart": "fault",
    "kinematic_pressure_taken_for_pascal": "refused",
    "map_coordinates_narrowed_before_centering": "passed",
    "mirrored_joints_keep_their_side": "passed",
    "node_count_stale_after_pruning": "fault",
    "normals_left_out_of_rotation": "passed",
    "padding_mask_never_reaches_encoder": "refused",
    "periodic_edges_ignore_cell_shift": "passed",
    "positions_count_left_padding": "warning",
    "resize_takes_width_first": "passed",
    "token_ids_wrap_in_sixteen_bits": "warning",
    "volume_velocity_used_on_surface": "refused",
    "voxel_index_truncated_toward_zero": "passed",
    "waveforms_standardized_across_batch": "warning",
}


def verdict(name, side):
    build = getattr(importlib.import_module(f"{__package__}.{name}"), side)
    try:
        with torch.random.fork_rng(), warnings.catch_warnings(action="error", category=TypedflowWarning):
            torch.manual_seed(0)
            pipeline = build()
        report = verify(pipeline)
    except (WiringError, TypedflowWarning):
        return "refused"
    except VerificationError:
        return "fault"
    if report.warnings:
        return "warning"
    return "unverified" if report.unverified or pipeline.unverified_edges() else "passed"


@pytest.mark.parametrize("name", VERDICTS)
def test_the_mistake(name):
    assert verdict(name, "wrong") == VERDICTS[name]


@pytest.mark.parametrize("name", VERDICTS)
def test_its_twin_passes_strictly(name):
    assert verdict(name, "right") == "passed"


def test_each_mistake_has_a_verdict():
    modules = {each.stem for each in Path(__file__).parent.glob("*.py")}
    assert modules - {"__init__", Path(__file__).stem} == VERDICTS.keys()
