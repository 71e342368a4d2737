"""Data sets and stages at module level, where spawned workers can find them."""

import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import TypedDict

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, distributed

from typedflow import Counter, Histogram, MultiStagePipeline, Patch
from typedflow.stages import PointSampling


class Cloud(TypedDict):
    position: Float[Tensor, "n 3"]


class HasRadius(TypedDict):
    radius: Float[Tensor, "n 1"]


class Radius(Patch[Cloud, HasRadius]):
    """Breaks its promise where `width` is not 1, which only debug mode sees."""

    def __init__(self, width=1):
        self.width = width

    def apply(self, sample):
        sizes = Histogram("sizes", [0, 10])
        sizes.increment(len(sample["position"]))
        self._set_stats([Counter("samples", 1), sizes])
        return {"radius": sample["position"].norm(dim=1, keepdim=True).repeat(1, self.width)}


def jitter(sample):
    """An untyped processor that draws from all three global generators."""
    return {**sample, "noise": torch.tensor([torch.rand(()).item(), np.random.rand(), random.random()])}


def clouds(count=8):
    """Equal samples, so that any difference between them comes from sampling."""
    return [{"position": torch.arange(300.0).reshape(100, 3)} for _ in range(count)]


def sampling(seed=0, *more):
    return MultiStagePipeline([PointSampling(("position",), 4), *more], seed=seed)


def as_lists(batches):
    return [{key: value.tolist() for key, value in batch.items()} for batch in batches]


def indices(batches):
    return [batch["index"].tolist() for batch in batches]


def flat(lists):
    return [each for part in lists for each in part]


def points_by_index(batches):
    return {
        index: points
        for batch in as_lists(batches)
        for index, points in zip(batch["index"], batch["position"], strict=True)
    }


class Logged:
    """Writes down which samples are read, in whichever process."""

    def __init__(self, log, count=8, numbered=False):
        self.log, self.samples, self.numbered = log, clouds(count), numbered

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        with self.log.open("a") as stream:
            stream.write(f"{index}\n")
        return {**self.samples[index], "index": index} if self.numbered else self.samples[index]


class Named(list):
    def case_name(self, index):
        return f"run_{index + 1}"


def process_id(samples):
    return os.getpid()


def on_two_ranks(job, *arguments):
    """What `job(rank, *arguments)` returns in each of two real processes."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return [each.result() for each in [pool.submit(job, rank, *arguments) for rank in range(2)]]


@contextmanager
def process_group(rank, store):
    """The ranks meet through a file, and talk on the loopback interface."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{store}", timedelta(seconds=120), world_size=2, rank=rank)
    try:
        yield
    finally:
        distributed.destroy_process_group()
