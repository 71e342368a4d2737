"""The encoder halves the frame rate, but the CTC loss is given the utterances' lengths from before it.
After a report to CAT."""

from typing import TypedDict

from jaxtyping import Bool, Float, Float32, Int64
from torch import Tensor, nn
from torch.nn import functional as F

from typedflow import MultiStagePipeline, computed
from typedflow.stages import PadCollator


class Utterance(TypedDict):
    features: Float32[Tensor, "frames 40"]
    phones: Int64[Tensor, "length"]  # from 1 to 63; 0 is the blank


@computed("steps")
def input_frames(frame_mask: Bool[Tensor, "b t"]) -> Int64[Tensor, "b"]:
    return frame_mask.sum(dim=1)


@computed("steps")
def output_frames(frame_mask: Bool[Tensor, "b t"]) -> Int64[Tensor, "b"]:
    return (frame_mask.sum(dim=1) + 1) // 2


class Recognizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.subsample = nn.Conv1d(40, 32, 3, stride=2, padding=1)
        self.head = nn.Linear(32, 64)

    def forward(
        self,
        features: Float[Tensor, "b t 40"],
        steps: Int64[Tensor, "b"],
        phones: Int64[Tensor, "b s"],
        phone_mask: Bool[Tensor, "b s"],
    ) -> Float[Tensor, ""]:
        hidden = self.subsample(features.transpose(1, 2)).relu().permute(2, 0, 1)
        scores = self.head(hidden).log_softmax(dim=-1)
        return F.ctc_loss(scores, phones, steps, phone_mask.sum(dim=1), zero_infinity=True)


def build(lengths):
    collators = [PadCollator(["features"], "frame_mask"), PadCollator(["phones"], "phone_mask")]
    return MultiStagePipeline([], collators, [lengths], input_type=Utterance) >> Recognizer()


def wrong():
    return build(input_frames)


def right():
    return build(output_frames)
