"""What `typedflow check --run` says of each mistake, and of its right twin."""

import importlib
import warnings
from pathlib import Path

import pytest
import torch

from typedflow import TypedflowWarning, VerificationError, WiringError, verify

# "refused" (an error or a warning at build) and "fault" fail the check.
# "warning" and "unverified" fail it with --strict.
TUNED_ON = {
    "attention_runs_along_the_batch": "warning",
    "blank_slice_divides_by_zero": "warning",
    "brightness_jitter_after_standardizing": "passed",
    "cached_image_changed_in_place": "fault",
    "class_remapping_cascades": "passed",
    "colour_channels_reversed_twice": "passed",
    "cross_product_over_batch_of_three": "warning",
    "edge_offsets_not_accumulated": "fault",
    "end_token_masked_as_padding": "passed",
    "energy_loss_broadcasts_to_all_pairs": "warning",
    "flipped_boxes_keep_corner_order": "passed",
    "functional_dropout_stays_on": "warning",
    "head_masks_tiled_in_wrong_order": "warning",
    "image_and_mask_turned_apart": "fault",
    "kinematic_pressure_taken_for_pascal": "refused",
    "map_coordinates_narrowed_before_centering": "passed",
    "mask_resized_bilinearly": "fault",
    "mirrored_joints_keep_their_side": "passed",
    "mixup_partner_weighted_twice": "warning",
    "no_boxes_left_loses_columns": "fault",
    "node_count_stale_after_pruning": "fault",
    "normals_left_out_of_rotation": "passed",
    "padding_mask_never_reaches_encoder": "refused",
    "periodic_edges_ignore_cell_shift": "passed",
    "pixels_rescaled_twice": "warning",
    "point_logits_viewed_not_transposed": "fault",
    "position_code_kept_only_on_padding": "passed",
    "positions_count_left_padding": "warning",
    "random_crop_always_starts_at_zero": "passed",
    "resize_takes_width_first": "passed",
    "scatter_sized_by_largest_index": "fault",
    "score_squeezed_for_last_batch": "fault",
    "step_labels_outlive_truncated_steps": "passed",
    "stereo_resampled_along_channels": "passed",
    "token_ids_wrap_in_sixteen_bits": "warning",
    "truncation_removes_every_label": "warning",
    "unit_range_audio_cast_to_integers": "passed",
    "volume_velocity_used_on_surface": "refused",
    "voxel_index_truncated_toward_zero": "passed",
    "waveforms_standardized_across_batch": "warning",
}
HELD_ASIDE = {
    "boxes_stay_at_camera_resolution": "passed",
    "cell_ids_squeezed_through_a_byte": "passed",
    "colour_statistics_hit_three_columns": "passed",
    "corner_x_divided_by_height": "passed",
    "ctc_lengths_skip_the_subsampling": "unverified",
    "edge_weights_miss_the_sort": "passed",
    "final_state_left_in_length_order": "warning",
    "flip_sends_the_scan_behind_the_car": "passed",
    "forces_shifted_by_the_energy_mean": "passed",
    "ignored_label_reaches_the_embedding": "fault",
    "labels_shifted_by_loader_and_model": "passed",
    "mask_border_filled_with_a_real_class": "passed",
    "mel_filters_keep_the_default_rate": "passed",
    "mirrored_mesh_turns_inside_out": "warning",
    "odd_photo_is_not_three_channels": "unverified",
    "packed_target_crosses_documents": "passed",
    "principal_point_ignores_the_crop": "passed",
    "shuffle_reaches_only_the_first_points": "passed",
    "variance_rounds_below_zero": "passed",
    "zero_padding_becomes_points_at_origin": "warning",
}
VERDICTS = TUNED_ON | HELD_ASIDE
# It says that it augments, which means at random, and mirrors every time.
REMARKS_ON_TWINS = {"mirrored_mesh_turns_inside_out": "warning"}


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
def test_its_twin(name):
    assert verdict(name, "right") == REMARKS_ON_TWINS.get(name, "passed")


def test_each_mistake_has_a_verdict():
    modules = {each.stem for each in Path(__file__).parent.glob("*.py")}
    assert modules - {"__init__", Path(__file__).stem} == VERDICTS.keys()
