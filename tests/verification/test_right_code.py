"""No false alarms: real models, built-in stages and common preprocessing get no warning and no fault."""

from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Float32, Int16, Int32, Int64, UInt8
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from tests.stages.test_contract import Sample, around, make  # noqa: F401
from tests.verification.test_verify import function
from typedflow import Collator, Indexes, MultiStagePipeline, Patch, Processor, computed, source, verify
from typedflow.stages import (
    ConcatSparseTensorCollator,
    DefaultCollator,
    DropOutliers,
    PadCollator,
    PointSampling,
)

Images = Float32[Tensor, "b 3 h w"]
Ids = Int64[Tensor, "b t"]
Mask = Bool[Tensor, "b t"]
Logits = Float32[Tensor, "b 10"]
Loss = Float32[Tensor, ""]
CLEAN = "No fault, and nothing unverified."


class Text(TypedDict):
    ids: Int64[Tensor, "t"]
    label: int


class Cloud(TypedDict):
    position: Float32[Tensor, "n 3"]
    part: Int64[Tensor, "n"]


class Scene(TypedDict):
    image: Float32[Tensor, "3 h w"]
    mask: Int64[Tensor, "h w"]


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2))
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.Dropout2d())
        self.head = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 10))

    def forward(self, image: Images) -> Logits:
        x = self.stem(image)
        x = F.adaptive_avg_pool2d(x + self.block(x), 1)
        return self.head(x.view(x.size(0), -1))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 4, 2, 2), nn.InstanceNorm2d(4), nn.Conv2d(4, 16, 1))
        self.up, self.head = nn.PixelShuffle(2), nn.Conv2d(7, 5, 1)

    def forward(self, image: Images) -> Float32[Tensor, "b 5 h w"]:
        return self.head(torch.cat([image, self.up(self.down(image))], dim=1))


class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.qkv, self.head = nn.Linear(48, 64), nn.Linear(64, 192), nn.Linear(64, 10)
        self.places = nn.Parameter(torch.randn(64, 64))

    def forward(self, image: Float32[Tensor, "b 3 32 32"]) -> Logits:
        b = len(image)
        patches = image.view(b, 3, 8, 4, 8, 4).permute(0, 2, 4, 3, 5, 1).reshape(b, 64, 48)
        q, k, v = self.qkv(self.embed(patches) + self.places).view(b, 64, 3, 2, 32).permute(2, 0, 3, 1, 4)
        x = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1 * self.training)
        return self.head(x.transpose(1, 2).reshape(b, 64, 64).mean(dim=1))


class Encoder(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        layer = nn.TransformerEncoderLayer(32, 2, 16, batch_first=batch_first)
        self.layers = nn.TransformerEncoder(layer, 1, enable_nested_tensor=batch_first)
        self.words, self.places, self.head = nn.Embedding(50, 32), nn.Embedding(512, 32), nn.Linear(32, 10)
        self.batch_first = batch_first

    def forward(self, ids: Ids, mask: Mask) -> Logits:
        x = self.words(ids) + self.places(torch.arange(ids.shape[1]))
        turned = (lambda x: x) if self.batch_first else (lambda x: x.transpose(0, 1))
        x = turned(self.layers(turned(x), src_key_padding_mask=~mask))
        return self.head((x * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(50, 16, padding_idx=0), nn.Linear(16, 50)
        self.attention = nn.MultiheadAttention(16, 2, dropout=0.1, batch_first=True)

    def forward(self, ids: Ids, mask: Mask) -> Loss:
        x, future = self.words(ids), torch.ones(ids.shape[1], ids.shape[1], dtype=torch.bool).triu(1)
        logits = self.head(self.attention(x, x, x, attn_mask=future, need_weights=False)[0])
        labels = ids.masked_fill(~mask, -100)
        return F.cross_entropy(logits[:, :-1].reshape(-1, 50), labels[:, 1:].reshape(-1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(50, 8), nn.Linear(16, 10)
        self.lstm = nn.LSTM(8, 8, batch_first=True, bidirectional=True)

    def forward(self, ids: Ids, mask: Mask) -> Logits:
        packed = pack_padded_sequence(self.words(ids), mask.sum(dim=1), True, enforce_sorted=False)
        return self.head(self.lstm(packed)[1][0].transpose(0, 1).flatten(1))


class PaddingIsTrue(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(32, 2, batch_first=True)

    def forward(self, states: Float32[Tensor, "b t 32"], padding: Mask) -> Float32[Tensor, "b t 32"]:
        return self.attention(states, states, states, key_padding_mask=padding)[0]


class MaskedAutoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.token = nn.Parameter(torch.randn(8))

    def forward(self, states: Float32[Tensor, "b t 8"], masked: Mask) -> Float32[Tensor, "b t 8"]:
        return self.layer(torch.where(masked[..., None], self.token, states))


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = nn.Sequential(nn.Conv1d(3, 16, 1), nn.BatchNorm1d(16), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(16, 10), nn.BatchNorm1d(10), nn.Dropout())

    def forward(self, position: Float32[Tensor, "b n 3"]) -> Logits:
        return self.head(self.shared(position.mT).amax(dim=2))


class PooledByIndex(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 10), nn.BatchNorm1d(10))

    def forward(self, position, batch_idx):
        x = self.layers(position)
        return x.new_zeros(int(batch_idx.max()) + 1, 10).index_add(0, batch_idx, x)


class Contrastive(nn.Module):
    def forward(
        self, left: Float32[Tensor, "b 16"], right: Float32[Tensor, "b 16"]
    ) -> Float32[Tensor, "b b"]:
        return F.normalize(left) @ F.normalize(right).T


class TwoLosses(nn.Module):
    def forward(self, position):
        return torch.stack([position.mean(), position.square().mean()])


class Precise(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 1).double()

    def forward(self, position: Float[Tensor, "b n 3"]) -> Float[Tensor, "b n 1"]:
        return self.layer(position)


class LeftPadded(
    Collator[Text, TypedDict("Padded", {"ids": Ids, "mask": Mask, "label": Int64[Tensor, "b"]})]
):
    def __call__(self, samples):
        samples = sorted(samples, key=lambda each: -len(each["ids"]))
        ids = [each["ids"] for each in samples]
        return {
            "ids": pad_sequence(ids, True, padding_side="left"),
            "mask": pad_sequence([torch.ones(len(each), dtype=torch.bool) for each in ids], True, 0, "left"),
            "label": torch.tensor([each["label"] for each in samples]),
        }


class Detections(
    Collator[
        TypedDict("Photo", {"image": Float32[Tensor, "3 8 8"], "boxes": Float32[Tensor, "k 4"]}),
        TypedDict("Photos", {"image": Float32[Tensor, "b 3 8 8"], "boxes": list[Float32[Tensor, "k 4"]]}),
    ]
):
    def __call__(self, samples):
        return {
            "image": torch.stack([each["image"] for each in samples]),
            "boxes": [each["boxes"] for each in samples],
        }


class TimeFirst(Collator[Text, TypedDict("Turned", {"ids": Int64[Tensor, "t b"]})]):
    def __call__(self, samples):
        return {"ids": torch.stack([each["ids"] for each in samples], dim=1)}


class LastStep(nn.Module):
    def forward(self, ids: Int64[Tensor, "t b"]) -> Loss:
        return (ids * torch.arange(len(ids))[:, None]).float().mean()


class WeightedSteps(nn.Module):
    def forward(self, x: Float32[Tensor, "t b"], weight: Float32[Tensor, "b"]) -> Float32[Tensor, "b"]:
        return x.sum(dim=0) * weight


def texts():
    return MultiStagePipeline([], [PadCollator(["ids"]), DefaultCollator(["label"])], input_type=Text)


def clouds(*collators):
    draws = [] if collators else [PointSampling(["position", "part"], 16)]
    return MultiStagePipeline(draws, collators, input_type=Cloud)


MODELS = {
    "resnet": ResNet,
    "resnet-stacked": lambda: MultiStagePipeline(input_type=Scene) >> ResNet(),
    "unet": UNet,
    "vit": VisionTransformer,
    "encoder": Encoder,
    "encoder-padded": lambda: texts() >> Encoder(),
    "encoder-frozen": lambda: texts() >> Encoder().requires_grad_(False).eval(),
    "encoder-time-first": lambda: texts() >> Encoder(batch_first=False),
    "decoder": Decoder,
    "decoder-padded": lambda: texts() >> Decoder(),
    "lstm": Recurrent,
    "lstm-padded": lambda: texts() >> Recurrent(),
    "padding-is-true": PaddingIsTrue,
    "masked-autoencoder": MaskedAutoencoder,
    "pointnet": lambda: clouds() >> PointNet(),
    "joined": lambda: clouds(ConcatSparseTensorCollator(["position"], True)) >> PooledByIndex(),
    "contrastive": Contrastive,
    "two-losses": lambda: clouds() >> TwoLosses(),
    "float64": Precise,
    "time-first-loss": lambda: TimeFirst() >> LastStep(),
    "time-first-alone": WeightedSteps,
    "left-padded": LeftPadded,
    "detections": Detections,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_real_model(name):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert str(verify(MODELS[name]())) == CLEAN


def test_a_built_in_stage(make):  # noqa: F811
    stage = make()
    if isinstance(stage, DropOutliers):
        # No made-up value lies within bounds that are set for real pressures.
        report = verify(around(stage))
        (remark,) = report.unverified
        assert "DropOutliers: made-up values make it fail" in remark
        assert not report.warnings
    else:
        assert str(verify(around(stage))) == CLEAN


def test_a_filter_by_quantile():
    within = DropOutliers("surface_pressure", ["surface_position"], max_quantile=0.9)
    pipeline = MultiStagePipeline([within], [PadCollator(["surface_position"])], input_type=Sample)
    assert str(verify(pipeline)) == CLEAN


EXAMPLES = Path(__file__).parents[2] / "examples"
TARGETS = [
    "image_pipeline.py:classify",
    "token_pipeline.py:loss",
    "tensor_dag.py:pipeline",
    "upt_by_hand.py:pipeline",
    # The others need statistics of data that is not here.
    *(
        f"configs/{each.name}"
        for each in sorted(EXAMPLES.glob("configs/*.yaml"))
        if "noether" not in each.name
    ),
]


@pytest.mark.parametrize("target", TARGETS)
def test_an_example_passes_strictly(cli, target):
    done = cli("check", f"{EXAMPLES}/{target}", "--run", "--strict")
    assert done.code == 0, done.out


class Changed(Processor):
    def __init__(self, takes, body, gives=None):
        super().__init__(takes, gives or takes)
        self.body = body

    def __call__(self, item):
        return {**item, **self.body(item, self.rng())}


def warped(scene, rng):
    angle = rng.uniform(-1, 1)
    turn = torch.tensor([[[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0]]]).float()
    grid = F.affine_grid(turn, [1, *scene["image"].shape], align_corners=False)
    mask = F.grid_sample(scene["mask"][None, None].float(), grid, "nearest", align_corners=False)
    return {
        "image": F.grid_sample(scene["image"][None], grid, align_corners=False)[0],
        "mask": mask[0, 0].long(),
    }


def resized(size):
    def body(scene, rng):
        mask = F.interpolate(scene["mask"][None, None].float(), size)[0, 0].long()
        return {"image": F.interpolate(scene["image"][None], size, mode="bilinear")[0], "mask": mask}

    gives = {"image": Float32[Tensor, f"3 {size} {size}"], "mask": Int64[Tensor, f"{size} {size}"]}
    return Changed(Scene, body, TypedDict("Resized", gives))


def erased(scene, rng):
    image, top = scene["image"].clone(), rng.integers(20)
    image[:, top : top + 24] = image.mean()
    return {"image": image}


def by_height(cloud, rng):
    order = cloud["position"][:, 2].argsort()
    return {
        "position": cloud["position"][order] - cloud["position"].mean(dim=0),
        "part": cloud["part"][order],
    }


def in_unit_sphere(cloud, rng):
    centred = cloud["position"] - cloud["position"].mean(dim=0)
    return {"position": centred / centred.norm(dim=1).max()}


class Bytes(TypedDict):
    pixels: UInt8[np.ndarray, "h w 3"]


class Pair(TypedDict):
    inputs: Int64[Tensor, "t"]
    labels: Int64[Tensor, "t"]


class Mesh(TypedDict):
    position: Float32[Tensor, "n 3"]
    faces: Annotated[Int64[Tensor, "m 3"], Indexes("n")]


class Soft(TypedDict):
    image: Images
    target: Logits


class Mixup(Patch[Soft, Soft]):
    def apply(self, batch):
        share = self.rng().beta(2, 2)
        return {key: share * batch[key] + (1 - share) * batch[key].roll(1, 0) for key in ("image", "target")}


@computed
def edges(mask: Int64[Tensor, "h w"]) -> Int64[Tensor, "h w"]:
    return F.conv2d((mask > 0).float()[None], torch.ones(1, 1, 3, 3), padding=1)[0].long()


@computed
def nearest(position: Float32[Tensor, "n 3"]) -> Float32[Tensor, "n 3"]:
    return position[torch.cdist(position, position).topk(2, largest=False).indices[:, 1]]


def window(text, rng):
    start = rng.integers(len(text["ids"]) - 16)
    return {"ids": text["ids"][start : start + 16], "next": text["ids"][start + 1 : start + 17]}


def floats(body, takes, gives):
    return function(body, Float32[Tensor, takes], Float32[Tensor, gives])


STEPS = {
    "nearest-neighbour": lambda: source(Cloud) >> nearest,
    "other-faces": lambda: Changed(Mesh, lambda mesh, _: {"faces": mesh["faces"] // 2}),
    "warp": lambda: Changed(Scene, warped),
    "shrink": lambda: resized(12),
    "enlarge": lambda: resized(100),
    "erase": lambda: Changed(Scene, erased),
    "blur": lambda: Changed(Scene, lambda scene, _: {"image": F.avg_pool2d(scene["image"], 9, 1, 4)}),
    "flip-in-two-stages": lambda: (
        Changed(Scene, lambda scene, _: {"image": scene["image"].flip(2)})
        >> Changed(Scene, lambda scene, _: {"mask": scene["mask"].flip(1)})
    ),
    "count-neighbours": lambda: source(Scene) >> edges,
    "sort": lambda: Changed(Cloud, by_height),
    "unit-sphere": lambda: Changed(Cloud, in_unit_sphere),
    "running-sum": lambda: Changed(Cloud, lambda cloud, _: {"position": cloud["position"].cumsum(dim=0)}),
    "spectrum": lambda: Changed(Cloud, lambda x, _: {"position": torch.fft.fft(x["position"], dim=0).abs()}),
    "next-token": lambda: Changed(Pair, lambda pair, _: {"labels": pair["labels"].roll(-1)}),
    "turned-faces": lambda: Changed(Mesh, lambda mesh, _: {"faces": mesh["faces"].flip(1)}),
    "negative": lambda: Changed(Bytes, lambda photo, _: {"pixels": 255 - photo["pixels"]}),
    "wrap-unused": lambda: Changed(
        Bytes, lambda photo, _: {"pixels": np.where(photo["pixels"] < 200, photo["pixels"] + 55, 255)}
    ),
    "mixup": Mixup,
    "merge-and-split": lambda: floats(lambda x: x.reshape(256, 2, 32), "8 32 64", "256 2 32"),
    "joints-of-all-frames": lambda: floats(lambda x: x.reshape(250, 25, 3), "10 25 75", "250 25 3"),
    "b-after-a": lambda: floats(lambda x: x.softmax(1) * x[:, 1:2].sum(), "a b", "a b"),
    "labels-as-bytes": lambda: function(Tensor.byte, Int64[Tensor, "n"], UInt8[Tensor, "n"]),
    "label-map-in-16-bits": lambda: function(Tensor.short, Int64[Tensor, "h w"], Int16[Tensor, "h w"]),
    "stacked-frames": lambda: floats(lambda x: x.reshape(40, 80), "80 40", "40 80"),
    "heat-map": lambda: floats(lambda x: (x[:, :1].square() + x[:, 1].square()).neg().exp(), "s 2", "s s"),
    "causal-mask": lambda: (
        floats(lambda x: nn.Transformer.generate_square_subsequent_mask(len(x)), "t", "t t")
        >> floats(lambda x: x.softmax(1), "t t", "t t")
    ),
    "depth-map": lambda: function(
        lambda x: F.interpolate(x[None, None].float(), 24, mode="bilinear")[0, 0].int(),
        Int32[Tensor, "h w"],
        Int32[Tensor, "24 24"],
    ),
    "window-and-next-token": lambda: Changed(
        Text, window, TypedDict("Window", {"ids": Int64[Tensor, "16"], "next": Int64[Tensor, "16"]})
    ),
    "style-of-another-sample": lambda: Changed(
        Soft,
        lambda batch, rng: {
            "image": batch["image"] + rng.random() * batch["image"].roll(1, 0).mean((2, 3), True)
        },
    ),
    "picture-as-shares-of-its-sum": lambda: function(
        lambda x: (x + 1.0) / (x + 1.0).sum(), UInt8[Tensor, "3 h w"], Float32[Tensor, "3 h w"]
    ),
    "picture-less-its-mean": lambda: function(
        lambda x: x - x.float().mean(), UInt8[Tensor, "3 h w"], Float32[Tensor, "3 h w"]
    ),
    "mixup-of-every-label": lambda: Changed(
        Soft,
        lambda batch, rng: {
            "image": batch["image"].lerp(batch["image"].flip(0), rng.random()),
            "target": batch["target"].maximum(batch["target"].flip(0)),
        },
    ),
    "padding-up-to-a-greatest-length": lambda: floats(
        lambda x: torch.cat([x, x.new_zeros(64 - len(x))]), "t", "64"
    ),
    "sixteen-neighbours": lambda: floats(lambda x: torch.cdist(x, x).topk(17).values[:, 1:], "n 3", "n 16"),
}


@pytest.mark.parametrize("name", STEPS)
def test_common_preprocessing(name):
    assert str(verify(STEPS[name]())) == CLEAN
