"""The padding mask is tiled over the attention heads instead of repeated for each sample, so heads get
the mask of another sample. After a report to Lighthouse."""

from typing import TypedDict

from jaxtyping import Bool, Float, Float32
from torch import Tensor, nn

from typedflow import MultiStagePipeline, source
from typedflow.stages import PadCollator

HEADS = 2


class Query(TypedDict):
    words: Float32[Tensor, "t 8"]


class SelfAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, HEADS, batch_first=True)
        self.norm = nn.LayerNorm(8)

    def for_each_head(self, blocked: Tensor) -> Tensor:
        return blocked.repeat_interleave(HEADS, dim=0)

    def forward(
        self, words: Float[Tensor, "batch t 8"], mask: Bool[Tensor, "batch t"]
    ) -> Float[Tensor, "batch t 8"]:
        blocked = ~mask[:, None, :].expand(-1, mask.shape[1], -1)
        mixed, _ = self.attention(words, words, words, attn_mask=self.for_each_head(blocked))
        return self.norm(words + mixed)


class TilingSelfAttention(SelfAttention):
    def for_each_head(self, blocked: Tensor) -> Tensor:
        return blocked.repeat(HEADS, 1, 1)


def wrong():
    return MultiStagePipeline([source(Query)], [PadCollator(["words"], "mask")]) >> TilingSelfAttention()


def right():
    return MultiStagePipeline([source(Query)], [PadCollator(["words"], "mask")]) >> SelfAttention()
