"""The encoder's optional mask has another name than the batch's, so it is silently left out and short
utterances attend to padding. After a report to SpeechBrain."""

from typing import TypedDict

from jaxtyping import Bool, Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, source
from typedflow.stages import PadCollator


class Utterance(TypedDict):
    mel: Float32[Tensor, "frames 20"]


class Recognizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.letters = nn.Linear(20, 16), nn.Linear(16, 30)
        self.layer = nn.TransformerEncoderLayer(16, 4, 32, dropout=0.1, batch_first=True)

    def forward(
        self, mel: Float[Tensor, "batch t 20"], attention_mask: Bool[Tensor, "batch t"] | None = None
    ) -> Float[Tensor, "batch t 30"]:
        padding = None if attention_mask is None else ~attention_mask
        return self.letters(self.layer(self.project(mel), src_key_padding_mask=padding)).log_softmax(dim=-1)


def wrong():
    return MultiStagePipeline([source(Utterance)], [PadCollator(["mel"], "mask")]) >> Recognizer().eval()


def right():
    return (
        MultiStagePipeline([source(Utterance)], [PadCollator(["mel"], "attention_mask")])
        >> Recognizer().eval()
    )
