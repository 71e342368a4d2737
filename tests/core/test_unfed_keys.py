"""An optional key that nothing feeds, beside a similar one that goes unused."""

import warnings
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import pytest
import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor, nn

from tests.clouds import between
from typedflow import MultiStagePipeline, Patch, TypedflowWarning, When, computed, source
from typedflow.stages import DefaultCollator, DefaultTensor, DuplicateKeys, PadCollator, RenameKeys


def record(**fields):
    return TypedDict("Fields", fields)


def warned(build):
    with warnings.catch_warnings(record=True, action="always") as caught:
        build()
    assert all(each.category is TypedflowWarning and each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


def ending(key, hint=Tensor):
    return between(record(**{key: NotRequired[hint]}), int)


def patching(key):
    class Passing(Patch[record(**{key: NotRequired[Tensor]}), record()]):
        def apply(self, sample):
            return {}

    return Passing()


RESPELT = [
    ("labels", "label"),
    ("attention_mask", "attn_mask"),
    ("padding_mask", "pad_mask"),
    ("position", "pos"),
    ("colour", "color"),
    ("lengths", "lenghts"),
    ("time_step", "timestep"),
    ("edgeAttr", "edge_attributes"),
    ("batch_index", "batch_idx"),
    ("masses", "mass"),
    ("velocities", "vel"),
    ("seq_lens", "sequence_length"),
    ("pressure", "presure"),
]
SHORTENED = [
    ("attention_mask", "mask"),
    ("src_key_padding_mask", "pad_mask"),
    ("weight", "sample_weights"),
    ("batch", "batch_idx"),
]
UNRELATED = [
    ("surface_features", "volume_features"),
    ("surface_position", "surface_pressure"),
    ("attention_mask", "loss_mask"),
    ("target", "target_mask"),
    ("position_ids", "input_ids"),
    ("edge_index", "index"),
    ("token_type_ids", "id"),
    ("feature1", "feature2"),
    ("velocity_x", "velocity_y"),
    ("weight", "height"),
    ("mask", "task"),
    ("normal", "normalized"),
    ("inlet", "outlet"),
    ("min", "max"),
    ("causal_mask", "mask"),
    ("mask", "mass"),
    ("pose", "pos"),
    ("texture", "text"),
    ("stride", "std"),
    ("conductivity", "cond"),
    ("angle", "ankle"),
    ("strain", "stain"),
    ("friction", "fraction"),
    ("frame12345", "frame12354"),
    ("_", "-"),
]


@pytest.mark.parametrize(("key", "unused"), RESPELT + SHORTENED + UNRELATED)
def test_which_names_are_similar(key, unused):
    start = source(record(**{unused: Tensor}))
    assert len(warned(lambda: start >> ending(key))) == ((key, unused) not in UNRELATED)
    # A later stage may use what a patch lets pass.
    assert len(warned(lambda: start >> patching(key))) == ((key, unused) in RESPELT)


def test_a_key_that_is_fed_or_may_be_is_not_reported():
    start, masked = source(record(mask=Tensor)), ending("masks")
    assert warned(lambda: start >> masked)
    assert not warned(lambda: start >> DuplicateKeys({"mask": "masks"}) >> masked)
    assert not warned(lambda: start >> When(False, DuplicateKeys({"mask": "masks"})) >> masked)
    assert not warned(lambda: RenameKeys({"real": "mask"}) >> masked)
    assert not warned(lambda: start >> between(record(mask=Tensor, masks=NotRequired[Tensor]), int))


def test_the_types_must_agree_too():
    labels = source(record(mask=Int64[Tensor, "b h w"]))
    assert warned(lambda: labels >> ending("attn_mask", Int64[Tensor, "b n m"]))
    assert not warned(lambda: labels >> ending("attn_mask", Bool[Tensor, "b n"]))
    assert warned(lambda: labels >> ending("masks", Bool[Tensor, "b n"]))
    assert not warned(lambda: labels >> ending("masks", bool))
    real = source(record(mask=Bool[Tensor, "b n"]))
    assert warned(lambda: real >> ending("attention_mask", Int64[Tensor, "b n"] | None))
    assert not warned(lambda: real >> ending("attention_mask", Int64[Tensor, "b n m"] | None))


def test_a_layer_of_torch_is_reported_only_beside_an_unused_mask():
    layer = nn.TransformerEncoderLayer(4, 2, batch_first=True)

    def fed(key):
        return warned(lambda: source(record(src=Tensor, labels=Tensor, **{key: Tensor})) >> layer)

    assert not fed("src_key_padding_mask")
    (message,) = fed("padding_mask")
    assert 'RenameKeys({"padding_mask": "src_key_padding_mask"})' in message


def test_the_advice_on_a_mask_leads_to_a_model_that_ignores_the_padding():
    @computed
    def src_key_padding_mask(mask: Bool[Tensor, "b n"]) -> Bool[Tensor, "b n"]:
        return ~mask

    layer = nn.TransformerEncoderLayer(4, 2, batch_first=True).eval()
    padded = MultiStagePipeline([], [PadCollator(["src"])], input_type=record(src=Float[Tensor, "n 4"]))
    (message,) = warned(lambda: padded >> layer)
    assert 'compute "src_key_padding_mask" as the negation of "mask"' in message
    assert message.index("torch's attention layers want the padding") < message.index("RenameKeys")

    assert not warned(lambda: padded >> src_key_padding_mask >> DuplicateKeys({"src": "copy"}) >> layer)
    encode, short = padded >> src_key_padding_mask >> layer, {"src": torch.eye(4)[:2]}
    torch.testing.assert_close(encode([short, {"src": torch.ones(5, 4)}])[0, :2], encode([short])[0])


def test_collators_and_defaults_have_optional_keys_too():
    sample = record(x=Float[Tensor, "n 3"], normals=Float[Tensor, "n 3"])

    def builds(key):
        typed = between(Sequence[record(**{key: NotRequired[Tensor]})], int)
        return [
            lambda: MultiStagePipeline([], [DefaultCollator(["x"], [key])], input_type=sample),
            lambda: MultiStagePipeline([], [typed], input_type=sample),
            lambda: source(sample) >> DefaultTensor(key, 3, matching_item_key="x"),
        ]

    assert [len(warned(build)) for build in builds("normal")] == [1, 1, 1]
    assert [len(warned(build)) for build in builds("colour")] == [0, 0, 0]


def test_it_is_said_once_where_the_key_gets_its_source():
    inner = patching("labels") >> RenameKeys({"x": "y"})
    start = source(record(label=Tensor, x=Tensor))
    assert len(warned(lambda: MultiStagePipeline([When(True, start >> inner)]))) == 1
