"""Mistakes that keep every shape, each beside its right twin. The table is model-written."""

import pickle
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Float32, Int16, Int64, UInt8
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tests.verification.test_right_code import (
    CLEAN,
    Changed,
    Cloud,
    Ids,
    Mask,
    Mesh,
    Scene,
    Soft,
    Text,
    texts,
)
from tests.verification.test_verify import Points, fault, function
from typedflow import (
    Collator,
    ConfigError,
    Indexes,
    Kind,
    MultiStagePipeline,
    Processor,
    Select,
    TypedflowError,
    VerificationError,
    When,
    WiringError,
    computed,
    intends,
    replay,
    source,
    verify,
)
from typedflow.stages import DefaultCollator, DropKeys, DropOutliers, PadCollator, PointSampling

Features = Float32[Tensor, "b 8"]
Picture = Float32[Tensor, "3 h w"]
Crops = TypedDict("Crops", {"image": Float32[Tensor, "3 24 24"], "mask": Int64[Tensor, "24 24"]})  # noqa: UP013
TABLE = {}


def breaks(intent, verdict, words):
    def add(make):
        TABLE[make.__name__] = make, intent, verdict, words
        return make

    return add


def model(body, gives, layer=None, **takes):
    class Net(nn.Module):
        forward = body

    body.__annotations__ = {**takes, "return": gives}
    net = Net()
    net.layer = layer
    return net


def collator(body, takes, gives):
    class Join(Collator[takes, gives]):
        def __call__(self, samples):
            return body(samples)

    return Join()


@breaks("unpaired_rows", "fault", '"image" and "mask" in different orders')
def rare_flip_of_the_image_alone(wrong):
    def body(scene, rng):
        if rng.random() > 1e-4:
            return {}
        return {"image": scene["image"].flip(2), "mask": scene["mask"] if wrong else scene["mask"].flip(1)}

    return Changed(Scene, body)


@breaks("unpaired_rows", "fault", "different orders")
def crops_of_two_draws(wrong):
    def body(scene, rng):
        first, second = rng.integers(8), rng.integers(8)
        top = second if wrong else first
        return {
            "image": scene["image"][:, first : first + 24, :24] * 2,
            "mask": scene["mask"][top : top + 24, :24],
        }

    return Changed(Scene, body, Crops)


@breaks("unpaired_rows", "fault", "different orders")
def flips_in_two_stages(wrong):
    def flip(key):
        return Changed(
            Scene, lambda x, rng: {key: x[key].flip(-1)} if not wrong or rng.random() < 0.5 else {}
        )

    return flip("image") >> flip("mask")


@breaks("unpaired_rows", "fault", "different orders")
def sort_without_the_labels(wrong):
    def body(cloud, rng):
        order = cloud["position"][:, 0].argsort()
        centred = cloud["position"][order] - cloud["position"].mean(dim=0)
        return {"position": centred, "part": cloud["part"] if wrong else cloud["part"][order]}

    return Changed(Cloud, body)


@breaks("unpaired_rows", "warning", "different orders")
def new_keys_of_two_draws(wrong):
    class Drawn(Cloud):
        queries: Float32[Tensor, "k 3"]
        targets: Int64[Tensor, "k"]

    def body(cloud, rng):
        first, second = (torch.from_numpy(rng.permutation(len(cloud["part"]))[:16]) for _ in range(2))
        return {"queries": cloud["position"][first], "targets": cloud["part"][second if wrong else first]}

    return Changed(Cloud, body, Drawn)


@breaks("unpaired_rows", "fault", "pointing to other rows")
def faces_renumbered_the_wrong_way(wrong):
    def body(mesh, rng):
        order = torch.from_numpy(rng.permutation(len(mesh["position"])))
        return {
            "position": mesh["position"][order],
            "faces": (order if wrong else order.argsort())[mesh["faces"]],
        }

    return Changed(Mesh, body)


@breaks("unpaired_rows", "fault", "Add the rows of the samples before")
def faces_joined_without_offsets(wrong):
    def body(meshes):
        starts = np.cumsum([0, *(len(each["position"]) for each in meshes)]) * (not wrong)
        faces = [each["faces"] + start for each, start in zip(meshes, starts, strict=False)]
        return {"position": torch.cat([each["position"] for each in meshes]), "faces": torch.cat(faces)}

    joined = {"position": Float32[Tensor, "all 3"], "faces": Annotated[Int64[Tensor, "f 3"], Indexes("all")]}
    return collator(body, Mesh, TypedDict("Joined", joined))


@breaks("unpaired_rows", "fault", "Sort all keys alike")
def batch_sorted_without_its_labels(wrong):
    def body(texts):
        ordered = sorted(texts, key=lambda each: -len(each["ids"]))
        labels = [each["label"] for each in (texts if wrong else ordered)]
        return {"ids": pad_sequence([each["ids"] for each in ordered], True), "label": torch.tensor(labels)}

    return collator(body, Text, TypedDict("Sorted", {"ids": Ids, "label": Int64[Tensor, "b"]}))


@breaks("reshape", "fault", "scrambles")
def heads_split_without_a_transpose(wrong):
    def body(self, x):
        b, t, _ = x.shape
        heads = x.view(b, 2, t, 4) if wrong else x.view(b, t, 2, 4).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).reshape(b, t, 8)

    return model(body, Float32[Tensor, "b t 8"], x=Float32[Tensor, "b t 8"])


@breaks("reshape", "fault", "scrambles")
def numpy_channels_reshaped(wrong):
    takes, gives = UInt8[np.ndarray, "28 28 3"], UInt8[np.ndarray, "3 28 28"]
    return function(lambda x: x.reshape(3, 28, 28) if wrong else x.transpose(2, 0, 1), takes, gives)


@breaks("reshape", "warning", "scrambles")
def heads_of_fixed_sizes(wrong):
    takes, gives = Float32[Tensor, "64 8"], Float32[Tensor, "2 64 4"]
    return function(lambda x: x.view(2, 64, 4) if wrong else x.view(64, 2, 4).transpose(0, 1), takes, gives)


@breaks("blended_labels", "fault", "blends labels")
def labels_resized_bilinearly(wrong):
    def body(mask):
        return F.interpolate(mask[None, None].float(), 24, mode="bilinear" if wrong else "nearest")[
            0, 0
        ].long()

    return function(body, Int64[Tensor, "h w"], Int64[Tensor, "24 24"])


@breaks("overflow", "warning", "becomes")
def bytes_brightened(wrong):
    kind = UInt8[Tensor, "3 h w"]
    return function(lambda x: x + 40 if wrong else (x.int() + 40).clamp(max=255).byte(), kind, kind)


@breaks("overflow", "warning", "in uint8")
def floats_cast_without_clipping(wrong):
    takes, gives = Float32[np.ndarray, "h w"], UInt8[np.ndarray, "h w"]
    return function(lambda x: (x * 280).clip(0, 999 if wrong else 255).astype(np.uint8), takes, gives)


@breaks("overflow", "warning", "32768 becomes -32768")
def magnitude_of_the_lowest_sample(wrong):
    return function(
        lambda x: (x if wrong else x.int()).abs().float(), Int16[Tensor, "t"], Float32[Tensor, "t"]
    )


@breaks("overflow", "warning", "in int16")
def ids_narrowed(wrong):
    return function(lambda x: (x.short() if wrong else x.int()).long(), Ids, Ids)


@breaks("mixed_samples", "warning", "lets one sample change")
def attention_along_the_batch(wrong):
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=not wrong)
    return model(lambda self, x: self.layer(x), Float32[Tensor, "b t 8"], layer, x=Float32[Tensor, "b t 8"])


@breaks("mixed_samples", "warning", "lets one sample change")
def batch_scaled_by_its_maximum(wrong):
    @computed("position")
    def scaled(position: Float32[Tensor, "b n 3"]) -> Float32[Tensor, "b n 3"]:
        return position / position.abs().amax(dim=(0, 1, 2) if wrong else (1, 2), keepdim=True)

    return MultiStagePipeline([], [], [scaled], input_type=Cloud)


@breaks("mixed_samples", "warning", "by its place in the batch")
def positions_counted_along_the_batch(wrong):
    def body(self, x):
        return x + (self.layer.weight[: len(x), None] if wrong else self.layer.weight[: x.shape[1]])

    return model(body, Float32[Tensor, "b t 8"], nn.Embedding(99, 8), x=Float32[Tensor, "b t 8"])


@breaks("mixed_samples", "warning", "by its place in the batch")
def recurrence_along_the_batch_under_a_loss(wrong):
    def body(self, x, y):
        return F.cross_entropy(self.layer(x)[0][:, -1], y)

    layer = nn.LSTM(8, 8, batch_first=not wrong)
    return model(body, Float32[Tensor, ""], layer, x=Float32[Tensor, "b t 8"], y=Int64[Tensor, "b"])


@breaks("unpaired_rows", "warning", "one permutation for both")
def mixup_with_two_permutations(wrong):
    def body(batch, rng):
        first, second = (torch.from_numpy(rng.permutation(len(batch["image"]))) for _ in range(2))
        orders = {"image": first, "target": second if wrong else first}
        return {key: 0.7 * batch[key] + 0.3 * batch[key][order] for key, order in orders.items()}

    return Changed(Soft, body)


@breaks("randomness", "warning", "not deterministic in evaluation mode")
def dropout_in_evaluation(wrong):
    return model(lambda self, x: F.dropout(x, training=wrong or self.training), Features, x=Features)


@breaks("randomness", "warning", "another result for the same item")
def generator_without_a_seed(wrong):
    def body(cloud, rng):
        return {"position": cloud["position"] + (np.random.default_rng() if wrong else rng).random()}

    return Changed(Cloud, body)


@breaks("memory", "warning", "keeps something of earlier items")
def mean_of_the_first_sample_kept(wrong):
    class Centred(Processor[Points, Points]):
        mean = None

        def __call__(self, x):
            if self.mean is None or not wrong:
                self.mean = x.mean(dim=0)
            return x - self.mean

    return Centred()


@breaks("memory", "warning", "of an earlier result")
def one_buffer_for_all_results(wrong):
    buffer = torch.zeros(3)
    return function(lambda x: (buffer if wrong else buffer.clone()).copy_(x[0]), Points, Float[Tensor, "3"])


@breaks("randomness", "warning", "the same way in every epoch")
def generator_seeded_in_each_call(wrong):
    class Jitter(Processor[Cloud, Cloud]):
        augments = True

        def __call__(self, cloud):
            rng = np.random.default_rng(7) if wrong else self.rng()
            return {**cloud, "position": cloud["position"] + rng.random()}

    return Jitter()


@breaks("unturned_vectors", "warning", '"normal"')
def normals_turned_the_other_way(wrong):
    class Surface(TypedDict):
        position: Annotated[Float32[Tensor, "n 3"], Kind("position")]
        normal: Annotated[Float32[Tensor, "n 3"], Kind("vector")]
        colour: Float32[Tensor, "n 3"]

    def body(surface, rng):
        turn = torch.linalg.qr(torch.from_numpy(rng.normal(size=(3, 3))).float()).Q
        return {
            "position": surface["position"] @ turn + 1,
            "normal": surface["normal"] @ (turn.T if wrong else turn),
        }

    return Changed(Surface, body)


@breaks("limited_input", "warning", "just the size that it gives")
def crop_that_needs_room(wrong):
    def body(scene, rng):
        top = rng.integers(len(scene["mask"]) - 24 + (not wrong))
        return {"image": scene["image"][:, top : top + 24, :24], "mask": scene["mask"][top : top + 24, :24]}

    return Changed(Scene, body, Crops)


def pooled(wrong):
    def body(self, x, mask):
        states = self.layer(x) * mask[..., None]
        return states.mean(dim=1) if wrong else states.sum(dim=1) / mask.sum(dim=1, keepdim=True)

    return model(body, Features, nn.Embedding(9, 8), x=Ids, mask=Mask)


def padded():
    return MultiStagePipeline([], [PadCollator(["x"])], input_type=TypedDict("X", {"x": Int64[Tensor, "t"]}))


@breaks("padding", "warning", "beside a longer one")
def mean_over_a_collators_padding(wrong):
    return padded() >> pooled(wrong)


@breaks("padding", "warning", "marks as padding")
def mean_over_rows_that_a_stage_has_padded(wrong):
    def body(ids):
        return {"x": F.pad(ids, (0, 64 - len(ids))), "mask": torch.arange(64) < len(ids)}

    gives = TypedDict("Filled", {"x": Int64[Tensor, "64"], "mask": Bool[Tensor, "64"]})  # noqa: UP013
    return MultiStagePipeline([function(body, Int64[Tensor, "t"], gives)]) >> pooled(wrong)


@breaks("padding", "warning", "beside a longer one")
def loss_on_the_padding(wrong):
    def body(self, x, mask):
        return F.cross_entropy(self.layer(x).mT, x if wrong else x.masked_fill(~mask, -100))

    return padded() >> model(body, Float32[Tensor, ""], nn.Embedding(9, 9), x=Ids, mask=Mask)


@breaks("limited_input", "fault", "a batch of one")
def squeeze_of_the_batch(wrong):
    return model(lambda self, x: x[:, :1].squeeze(*[] if wrong else [1]), Float32[Tensor, "b"], x=Features)


@breaks("limited_input", "fault", "a batch of one")
def crash_after_a_squeeze_of_the_batch(wrong):
    return model(lambda self, x: x[..., None].squeeze(*[] if wrong else [2]).softmax(1), Features, x=Features)


@breaks("limited_input", "warning", "a batch of one")
def hardest_negative_in_the_batch(wrong):
    def body(self, x):
        return torch.cdist(x, x).topk(2 if wrong else min(len(x), 2), largest=False).values[:, -1].mean()

    return model(body, Float32[Tensor, ""], x=Features)


@breaks("limited_input", "fault", "with n=1")
def squeeze_of_a_single_row(wrong):
    return function(lambda x: x[:, :1].squeeze(*[] if wrong else [1]), Points, Float[Tensor, "n"])


@breaks("limited_input", "fault", "samples that differ in n")
def one_key_padded_and_one_stacked(wrong):
    second = DefaultCollator(["part"]) if wrong else PadCollator(["part"], None)
    return MultiStagePipeline([], [PadCollator(["position"]), second], input_type=Cloud)


@breaks("limited_input", "warning", "samples that differ in t")
def padded_to_the_first_sample(wrong):
    def body(texts):
        rows = [each["ids"] for each in texts]
        padded = rows[0].new_zeros(len(rows), len(rows[0]) if wrong else max(map(len, rows)))
        for at, row in enumerate(rows):
            padded[at, : len(row)] = row
        return padded

    return collator(body, Text, Ids)


@breaks("limited_input", "warning", "odd sizes")
def padded_by_halves(wrong):
    def body(x):
        lack = 100 - len(x)
        return F.pad(x, (lack // 2, lack // 2 if wrong else lack - lack // 2))

    return function(body, Float32[Tensor, "t"], Float32[Tensor, "100"])


@breaks("limited_input", "warning", "constant field")
def scaled_by_its_range(wrong):
    return function(lambda x: (x - x.min()) / (x.max() - x.min() + (0 if wrong else 1e-8)), Picture, Picture)


@breaks("limited_input", "warning", "points in a plane")
def scaled_by_each_deviation(wrong):
    return function(lambda x: x / (x.std(dim=0) if wrong else x.std()))


@breaks("limited_input", "warning", "0 throughout")
def scaled_by_its_maximum(wrong):
    return function(lambda x: x / x.max().clamp(min=0 if wrong else 1e-8), Picture, Picture)


@breaks("broadcast", "warning", "[n] against [n, 1]")
def column_against_a_row(wrong):
    return function(lambda x: x * (x[:, :1] - x[:, 1 if wrong else slice(1, 2)]).mean())


def remarks(stage):
    try:
        report = verify(stage)
    except VerificationError as error:
        return "fault", [error.remark]
    assert report.unverified == []
    return "warning", report.warnings


@breaks("mixed_samples", "warning", "in a batch of 4")
def axis_found_by_its_size(wrong):
    rows = Float32[Tensor, "b 4"]
    return function(lambda x: x.softmax(x.shape.index(4) if wrong else 1), rows, rows)


@breaks("limited_input", "fault", "no index points to the last rows")
def degrees_up_to_the_largest_index(wrong):
    def degrees(mesh):
        return mesh["faces"].flatten().bincount(minlength=0 if wrong else len(mesh["position"]))

    return Changed(
        Mesh,
        lambda mesh, rng: {"degree": degrees(mesh)},
        TypedDict("Counted", {**Mesh.__annotations__, "degree": Int64[Tensor, "n"]}),
    )


@breaks("limited_input", "fault", "on a long input, with n=576")
def truncation_of_one_key(wrong):
    def body(cloud, rng):
        return {"position": cloud["position"][:512], "part": cloud["part"][: None if wrong else 512]}

    kept = {"position": Float32[Tensor, "k 3"], "part": Int64[Tensor, "k"]}
    return Changed(Cloud, body, TypedDict("Kept", kept))


@breaks("limited_input", "warning", "what its truncation leaves")
def end_token_beyond_the_last_position(wrong):
    def encode(self, ids):
        return self.layer(torch.arange(len(ids)))

    ended = Int64[Tensor, "k"]
    cut = function(lambda x: F.pad(x[: 128 if wrong else 127], (0, 1)), Int64[Tensor, "t"], ended)
    return cut >> model(encode, Float32[Tensor, "k 2"], nn.Embedding(128, 2), ids=ended)


@breaks("limited_input", "fault", "one side of a threshold")
def no_row_passes(wrong):
    def rows(x):
        return torch.tensor(
            [at for at, row in enumerate(x) if row[0] > 0.1], dtype=None if wrong else torch.long
        )

    return function(rows, Points, Int64[Tensor, "k"])


@breaks("scale", "warning", "changes by 1020")
def bytes_normalized_as_shares(wrong):
    return function(lambda x: (x / (1 if wrong else 255) - 0.5) / 0.25, UInt8[Tensor, "3 h w"], Picture)


@breaks("unpaired_rows", "warning", "blends the samples of two keys differently")
def pasted_rows_weighted_the_other_way(wrong):
    def body(batch, rng):
        image, target = batch["image"].clone(), batch["target"]
        rows = int(rng.integers(image.shape[2]))
        image[:, :, :rows] = batch["image"].flip(0)[:, :, :rows]
        share = rows / image.shape[2]
        return {"image": image, "target": target.lerp(target.flip(0), 1 - share if wrong else share)}

    return Changed(Soft, body)


@pytest.mark.parametrize("name", TABLE)
def test_the_mistake_is_found_unless_it_is_meant_and_its_twin_passes(name):
    make, intent, verdict, words = TABLE[name]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        wrong, right = make(True), make(False)
    found, (remark, *_) = remarks(wrong)
    assert found == verdict
    assert words in remark
    assert f'intends("{intent}")' in remark
    assert str(verify(right)) == CLEAN
    assert str(verify(intends(intent)(wrong))) == CLEAN


@intends("overflow")
@computed("hue")
def marked_above(hue: UInt8[Tensor, "n"]) -> UInt8[Tensor, "n"]:
    return hue + 64


@computed("hue")
@intends("overflow", "padding")
def marked_below(hue: UInt8[Tensor, "n"]) -> UInt8[Tensor, "n"]:
    return hue + 64


@pytest.mark.parametrize("marked", [marked_above, marked_below])
def test_a_mark_goes_with_its_stage(marked):
    assert str(verify(pickle.loads(pickle.dumps(marked)).named("other"))) == CLEAN


def test_a_mark_holds_for_its_own_property_and_its_own_stage():
    assert verify(intends("padding")(bytes_brightened(True))).warnings
    (warning,) = verify(intends("overflow")(bytes_brightened(True)) >> bytes_brightened(True)).warnings
    assert "run_2 wraps" in warning


def test_the_mark_of_a_layers_class_holds_for_the_model():
    class Noise(nn.Module):
        def forward(self, x):
            return x + torch.randn_like(x)

    net = model(lambda self, x: self.layer(x), Features, Noise(), x=Features)
    assert verify(net).warnings
    assert intends("randomness")(Noise) is Noise
    assert not verify(net).warnings


@pytest.mark.parametrize(
    ("words", "message"), [(["overflows"], 'mean "overflow"'), ([], "takes"), ([len], "takes")]
)
def test_an_unknown_intent_is_refused(words, message):
    with pytest.raises(ConfigError, match=message):
        intends(*words)


def test_the_properties_are_tested_on_a_given_example_too():
    example = torch.full((3, 4, 4), 250, dtype=torch.uint8)
    assert "290 becomes 34" in verify(bytes_brightened(True), example=example).warnings[0]
    assert not verify(bytes_brightened(True), example=example // 2).warnings


@pytest.mark.parametrize(
    "is_taken",
    [
        lambda rng: rng.random() < 1e-5,
        lambda rng: rng.uniform(2, 3) > 2.9999,
        lambda rng: rng.integers(10_000) == 9_999,
        lambda rng: rng.choice(2, p=[0.9999, 0.0001]),
        lambda rng: rng.binomial(1, 1e-4),
        lambda rng: rng.random() < 1e-3 and rng.random() > 0.999,
    ],
)
def test_a_rare_branch_is_tried(is_taken):
    def sometimes(body):
        return Changed(
            Cloud, lambda cloud, rng: {"position": body(cloud["position"])} if is_taken(rng) else {}
        )

    assert "dtype" in str(fault(sometimes(Tensor.double)))
    assert str(verify(sometimes(Tensor.neg))) == CLEAN


def test_a_loop_that_draws_until_it_is_content_ends():
    def body(cloud, rng):
        while not 0.4 < rng.random() < 0.6:
            pass
        return {}

    assert str(verify(Changed(Cloud, body))) == CLEAN


def test_samples_that_a_stage_makes_unequal_cannot_be_stacked():
    def batches(count):
        shortened = Changed(Text, lambda text, rng: {"ids": text["ids"][: count(rng)]}, dict)
        return MultiStagePipeline([shortened], input_type=Text)

    assert "entered with equal sizes" in str(fault(batches(lambda rng: rng.integers(1, 30))))
    assert not verify(batches(lambda rng: 9)).warnings


def test_rows_that_two_samples_keep_equally_many_of_by_chance_cannot_be_stacked():
    class Upper(Select[TypedDict("Placed", {"position": Float32[Tensor, "n 3"]})]):
        def rows(self, cloud) -> Int64[Tensor, "k"]:
            return (cloud["position"][:, 2] > 0).nonzero()[:, 0]

    assert "a batch of 7" in str(fault(MultiStagePipeline([Upper()], input_type=Cloud)))
    padding = PadCollator(["position", "part"])
    assert str(verify(MultiStagePipeline([Upper()], [padding], input_type=Cloud))) == CLEAN


def test_filtered_rows_that_are_declared_equal_get_batches_of_one():
    class Field(Cloud):
        pressure: Float32[Tensor, "n 1"]

    dropping = DropOutliers("pressure", ["position", "part"], max_value=0.5)
    pipeline = MultiStagePipeline([dropping], [DefaultCollator(equal_rows=True)], input_type=Field)
    assert str(verify(pipeline)) == CLEAN
    assert "batch=1" in str(fault(pipeline, {"batch": 4}))


def test_a_fault_is_replayed_or_refused_but_never_passes():
    with pytest.raises(TypedflowError, match="the number of axes differs"):
        replay(fault(squeeze_of_the_batch(True)))
    rare = fault(Changed(Cloud, lambda cloud, rng: {"part": None} if rng.random() < 1e-5 else {}))
    assert "no seed replays it" in str(rare)
    assert rare.__cause__ is None


def test_a_model_gets_no_large_ids():
    largest = []

    def note(self, ids):
        largest.append(int(ids.max()))
        return ids

    verify(texts() >> model(note, Ids, ids=Ids))
    assert 0 < max(largest) < 256


def test_a_wiring_error_in_a_call_is_a_fault():
    stale = source(Mesh) >> PointSampling(["position"], 2)
    assert isinstance(fault(stale).__cause__, WiringError)
    assert str(verify(stale >> DropKeys(["faces"]))) == CLEAN


def test_a_stage_that_is_tried_alone_may_leave_a_stale_index():
    inner = (source(Mesh) >> PointSampling(["position"], 2)).named("inner")
    held_back = source(Mesh) >> When(lambda mesh: False, inner)
    assert str(verify(held_back >> DropKeys(["faces"]))) == CLEAN


def test_a_crash_in_a_draw_is_given_the_users_line():
    assert verify(crop_that_needs_room(True)).warnings[0].file == Path(__file__)


def test_a_stage_that_parts_two_arrays_gives_one_an_axis_of_its_own():
    def noised(axis):
        def body(cloud, rng):
            return {"position": cloud["position"][torch.from_numpy(rng.permutation(len(cloud["part"])))]}

        gives = {"position": Float32[Tensor, f"{axis} 3"], "part": Int64[Tensor, "n"]}
        return Changed(Cloud, body, TypedDict("Noised", gives))

    assert "an axis of its own" in str(fault(noised("n")))
    assert str(verify(noised("shuffled"))) == CLEAN


def test_masks_that_are_not_padding_are_left_alone():
    flags = Bool[Tensor, "b 8"]
    assert str(verify(model(lambda self, x, mask: x * mask, Features, x=Features, mask=flags))) == CLEAN
    assert str(verify(texts())) == CLEAN
