"""Mistakes that people make inside stages, each with its right twin. The table is model-written.

Each function takes `wrong`, which switches its one mistake on. Some mistakes keep every type and shape
right; they are here because they are common, whether or not `verify` can see them.
"""

import functools
from typing import Annotated, TypedDict

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Float32, Int64, UInt8
from torch import Tensor, nn

from typedflow import Indexes, Processor

SIZES = {"n": 200, "m": 77, "e": 450, "b": 5, "h": 48, "w": 64, "t": 23, "vocab": 100, "samples": 1600}
TABLE = {}

Points = Float[Tensor, "n 3"]
Column = Float[Tensor, "n 1"]
Image = Float32[Tensor, "3 h w"]
Images = Float32[Tensor, "b 3 h w"]
Ids = Annotated[Int64[Tensor, "t"], Indexes("vocab")]
BatchIds = Annotated[Int64[Tensor, "b t"], Indexes("vocab")]
Grid = Float32[np.ndarray, "h w"]
Rows = Float32[np.ndarray, "n 3"]


class Cloud(TypedDict):
    position: Points
    normal: Points
    pressure: Column


class Mesh(TypedDict):
    position: Points
    faces: Annotated[Int64[Tensor, "m 3"], Indexes("n")]


class Graph(TypedDict):
    position: Points
    edges: Annotated[Int64[Tensor, "2 e"], Indexes("n")]


class TwoClouds(TypedDict):
    source: Points
    query: Float[Tensor, "m 3"]


class Segmented(TypedDict):
    image: Image
    mask: Int64[Tensor, "h w"]


class Shifted(TypedDict):
    inputs: Int64[Tensor, "t-1"]
    labels: Int64[Tensor, "t-1"]


class Hidden(TypedDict):
    states: Float32[Tensor, "b t 16"]
    mask: Bool[Tensor, "b t"]


class Scored(TypedDict):
    prediction: Column
    target: Float[Tensor, "n"]


class Body(Processor):
    def __init__(self, function, wrong):
        takes, *_, gives = function.__annotations__.values()
        super().__init__(takes, gives, function.__name__)
        self.function, self.wrong = function, wrong

    def __call__(self, item):
        return self.function(item, self.wrong)


def twins(family):
    def add(made):
        TABLE[f"{family}-{made.__name__}"] = made if isinstance(made, type) else functools.partial(Body, made)
        return made

    return add


cloud, image, tokens, numpy, module = map(twins, ["cloud", "image", "tokens", "numpy", "module"])


@cloud
def radius_without_keepdim(x: Points, wrong) -> Column:
    return x.norm(dim=1, keepdim=not wrong)


@cloud
def centre_over_the_wrong_axis(x: Points, wrong) -> Points:
    return x - x.mean(dim=1 if wrong else 0)


@cloud
def centre_over_the_wrong_axis_with_keepdim(x: Points, wrong) -> Points:
    return x - x.mean(dim=1 if wrong else 0, keepdim=True)


@cloud
def centre_in_place(sample: Cloud, wrong) -> Cloud:
    position = sample["position"] if wrong else sample["position"].clone()
    position -= position.mean(dim=0)
    return {**sample, "position": position}


@cloud
def features_joined_on_rows(sample: Cloud, wrong) -> Float[Tensor, "n 6"]:
    return torch.cat([sample["position"], sample["normal"]], dim=0 if wrong else 1)


@cloud
def rotation_from_the_left(x: Points, wrong) -> Points:
    rotation = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    return rotation @ x if wrong else x @ rotation.T


@cloud
def rotation_in_double(x: Points, wrong) -> Points:
    rotation = torch.from_numpy(np.eye(3))
    return x @ (rotation if wrong else rotation.to(x.dtype))


@cloud
def filter_that_forgets_a_key(sample: Cloud, wrong) -> TypedDict(
    "Kept", {"p": Float[Tensor, "k 3"], "q": Float[Tensor, "k 1"]}
):
    front = sample["position"][:, 0] > 0
    return {"p": sample["position"][front], "q": sample["pressure"] if wrong else sample["pressure"][front]}


@cloud
def misspelt_key(sample: Cloud, wrong) -> Points:
    return -sample["presure" if wrong else "pressure"] * sample["normal"]


@cloud
def flux_of_a_column_and_a_row(sample: Cloud, wrong) -> Float[Tensor, ""]:
    pressure = sample["pressure"] if wrong else sample["pressure"][:, 0]
    return (pressure * sample["normal"][:, 0]).sum()


@cloud
def nearest_from_the_other_side(clouds: TwoClouds, wrong) -> Float[Tensor, "m"]:
    return torch.cdist(clouds["query"], clouds["source"]).min(dim=0 if wrong else 1).values


@cloud
def minimum_with_its_indices(x: Points, wrong) -> Points:
    return x - (x.min(dim=0) if wrong else x.min(dim=0).values)


@cloud
def face_centres_over_coordinates(mesh: Mesh, wrong) -> Float[Tensor, "m 3"]:
    return mesh["position"][mesh["faces"]].mean(dim=2 if wrong else 1)


@cloud
def faces_counted_from_one(mesh: Mesh, wrong) -> Float[Tensor, "m 3 3"]:
    return mesh["position"][mesh["faces"] + wrong]


@cloud
def edges_read_as_rows(graph: Graph, wrong) -> Float[Tensor, "e 3"]:
    edges = graph["edges"]
    start, end = (edges[:, 0], edges[:, 1]) if wrong else edges
    return graph["position"][end] - graph["position"][start]


@cloud
def neighbours_without_the_point_itself(x: Points, wrong) -> Int64[Tensor, "n 8"]:
    return torch.cdist(x, x).topk(8 if wrong else 9, largest=False).indices[:, 1:]


@cloud
class InverseThatForgetsTheOrder(Processor[Cloud, Cloud]):
    def __init__(self, wrong):
        self.wrong = wrong

    def __call__(self, sample):
        return {**sample, "pressure": (sample["pressure"] - 101325) / 250}

    def inverse(self, record):
        pressure = record["pressure"]
        return {**record, "pressure": (pressure + 101325) * 250 if self.wrong else pressure * 250 + 101325}


@image
def channels_left_last(x: UInt8[Tensor, "h w 3"], wrong) -> Image:
    return (x if wrong else x.permute(2, 0, 1)) / 255


@image
def height_and_width_swapped(x: UInt8[Tensor, "h w 3"], wrong) -> Image:
    return (x.transpose(0, 2) if wrong else x.permute(2, 0, 1)) / 255


@image
def reshape_in_place_of_permute(x: UInt8[Tensor, "h w 3"], wrong) -> Image:
    return (x.reshape(3, *x.shape[:2]) if wrong else x.permute(2, 0, 1)) / 255


@image
def bytes_not_converted(x: UInt8[Tensor, "3 h w"], wrong) -> Image:
    return x // 255 if wrong else x / 255


@image
def channel_means_on_the_last_axis(x: Image, wrong) -> Image:
    mean = torch.tensor([0.485, 0.456, 0.406])
    return x - (mean if wrong else mean[:, None, None])


@image
def crop_of_the_channels(x: Image, wrong) -> Float32[Tensor, "3 32 32"]:
    return x[:32, :32] if wrong else x[:, :32, :32]


@image
def resize_without_a_batch_axis(x: Image, wrong) -> Float32[Tensor, "3 24 24"]:
    return F.interpolate(x, size=24) if wrong else F.interpolate(x[None], size=24)[0]


@image
def padding_in_the_wrong_order(x: Image, wrong) -> Float32[Tensor, "3 h+4 w"]:
    return F.pad(x, (2, 2, 0, 0) if wrong else (0, 0, 2, 2))


@image
def grey_without_its_channel(x: Image, wrong) -> Float32[Tensor, "1 h w"]:
    return x.mean(dim=0, keepdim=not wrong)


@image
def cutout_in_the_original(x: Image, wrong) -> Image:
    erased = x.float() if wrong else x.clone()
    erased[:, :8, :8] = 0
    return erased


@image
def mask_resized_as_floats(sample: Segmented, wrong) -> Int64[Tensor, "24 24"]:
    mask = F.interpolate(sample["mask"][None, None].float(), size=24)[0, 0]
    return mask if wrong else mask.long()


@image
def view_after_permute(x: Image, wrong) -> Float32[Tensor, "h*w*3"]:
    pixels = x.permute(1, 2, 0)
    return pixels.view(-1) if wrong else pixels.reshape(-1)


@tokens
def labels_not_shifted(ids: Ids, wrong) -> Shifted:
    return {"inputs": ids[:-1], "labels": ids if wrong else ids[1:]}


@tokens
def end_token_as_a_float(ids: Ids, wrong) -> Int64[Tensor, "t+1"]:
    return torch.cat([ids, torch.ones(1) if wrong else ids.new_ones(1)])


@tokens
def padding_of_the_full_length(ids: Ids, wrong) -> Int64[Tensor, "32"]:
    return F.pad(ids[:32], (0, 32 if wrong else 32 - len(ids[:32])))


@tokens
def labels_masked_in_the_inputs(ids: Ids, wrong) -> Int64[Tensor, "t"]:
    labels = ids if wrong else ids.clone()
    labels[:4] = -100
    return labels


@tokens
def attention_mask_of_numbers(ids: BatchIds, wrong) -> Bool[Tensor, "b t"]:
    return (ids != 0).long() if wrong else ids != 0


@tokens
def causal_mask_over_the_batch(ids: BatchIds, wrong) -> Bool[Tensor, "t t"]:
    length = len(ids) if wrong else ids.shape[1]
    return torch.ones(length, length, dtype=torch.bool).tril()


@tokens
def pooling_with_a_flat_mask(hidden: Hidden, wrong) -> Float32[Tensor, "b 16"]:
    mask = hidden["mask"] if wrong else hidden["mask"][..., None]
    return (hidden["states"] * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)


@tokens
def classes_on_the_last_axis(logits: Float32[Tensor, "b t vocab"], wrong) -> Float32[Tensor, ""]:
    return F.cross_entropy(logits if wrong else logits.transpose(1, 2), logits.argmax(dim=2))


@tokens
def softmax_over_positions(logits: Float32[Tensor, "b t vocab"], wrong) -> Float32[Tensor, "b t vocab"]:
    return logits.softmax(dim=1 if wrong else 2)


@numpy
def promoted_to_double(x: Rows, wrong) -> Rows:
    return x * np.array([1.0, 2.0, 1.0], None if wrong else x.dtype)


@numpy
def lengths_without_keepdims(x: Rows, wrong) -> Rows:
    return x / np.linalg.norm(x, axis=1, keepdims=not wrong)


@numpy
def shuffled_in_place(x: Rows, wrong) -> Rows:
    shuffled = x if wrong else x.copy()
    np.random.default_rng(0).shuffle(shuffled)
    return shuffled


@numpy
def meshgrid_in_xy_order(field: Grid, wrong) -> Float32[np.ndarray, "h w 2"]:
    axes = [np.arange(size, dtype=np.float32) for size in field.shape]
    return np.stack(np.meshgrid(*axes, indexing="xy" if wrong else "ij"), axis=-1)


@numpy
def difference_as_a_gradient(field: Grid, wrong) -> Grid:
    return np.diff(field, axis=0) if wrong else np.gradient(field, axis=0)


@numpy
def flipped_with_negative_strides(field: Grid, wrong) -> Float32[Tensor, "h w"]:
    return torch.from_numpy(field[::-1] if wrong else field[::-1].copy())


@numpy
def array_where_a_tensor_is_promised(x: Points, wrong) -> Points:
    clipped = np.clip(x.numpy(), -1, 1)
    return clipped if wrong else torch.from_numpy(clipped)


@numpy
def full_convolution(signal: Float32[np.ndarray, "samples"], wrong) -> Float32[np.ndarray, "samples"]:
    return np.convolve(signal, np.ones(5, np.float32) / 5, mode="full" if wrong else "same")


@numpy
def degrees_as_radians(angle: Float32[np.ndarray, "n"], wrong) -> Float32[np.ndarray, "n"]:
    return np.sin(angle if wrong else np.radians(angle))


class Twin(nn.Module):
    def __init__(self, wrong):
        super().__init__()
        self.wrong = wrong
        self.layers = nn.Sequential(*self.build(wrong))

    def build(self, wrong):
        return []


@module
class WidthOfTheFirstLayer(Twin):
    def build(self, wrong):
        return nn.Linear(3 if wrong else 6, 8), nn.GELU(), nn.Linear(8, 1)

    def forward(self, sample: Cloud) -> Column:
        return self.layers(torch.cat([sample["position"], sample["normal"]], dim=1))


@module
class WidthOfTheHead(Twin):
    def build(self, wrong):
        return nn.Linear(3, 8), nn.GELU(), nn.Linear(8, 3 if wrong else 1)

    def forward(self, position: Points) -> Column:
        return self.layers(position)


@module
class ConvolutionWithoutPadding(Twin):
    def build(self, wrong):
        return [nn.Conv2d(3, 3, 3, padding=0 if wrong else 1)]

    def forward(self, images: Images) -> Images:
        return images + self.layers(images)


@module
class FlattenedWithTheBatch(Twin):
    def build(self, wrong):
        return nn.AdaptiveAvgPool2d(2), nn.Flatten(0 if wrong else 1), nn.Linear(12, 10)

    def forward(self, images: Images) -> Float32[Tensor, "b 10"]:
        return self.layers(images)


@module
class BatchNormOverPoints(Twin):
    def build(self, wrong):
        return [nn.BatchNorm1d(3)]

    def forward(self, position: Float32[Tensor, "b n 3"]) -> Float32[Tensor, "b n 3"]:
        return self.layers(position) if self.wrong else self.layers(position.mT).mT


@module
class EmbeddingOneRowShort(Twin):
    def build(self, wrong):
        return [nn.Embedding(SIZES["vocab"] - wrong, 16)]

    def forward(self, ids: BatchIds) -> Float32[Tensor, "b t 16"]:
        return self.layers(ids)


@module
class AttentionNotBatchFirst(Twin):
    def build(self, wrong):
        return [nn.MultiheadAttention(16, 2, batch_first=not wrong)]

    def forward(self, hidden: Hidden) -> Float32[Tensor, "b t 16"]:
        states = hidden["states"]
        return self.layers[0](states, states, states, key_padding_mask=~hidden["mask"])[0]


@module
class RecurrentStateLeftIn(Twin):
    def build(self, wrong):
        return [nn.GRU(16, 16, batch_first=True)]

    def forward(self, hidden: Hidden) -> Float32[Tensor, "b t 16"]:
        result = self.layers[0](hidden["states"])
        return result if self.wrong else result[0]


@module
class ActivationInTheInput(Twin):
    def build(self, wrong):
        return nn.ReLU(inplace=wrong), nn.Linear(3, 3)

    def forward(self, position: Points) -> Points:
        return position + self.layers(position)


@module
class LossOfAColumnAndARow(Twin):
    def forward(self, scored: Scored) -> Float[Tensor, ""]:
        return F.mse_loss(
            scored["prediction"] if self.wrong else scored["prediction"][:, 0], scored["target"]
        )
