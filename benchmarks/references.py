"""Aero batches written by hand, with no checks: the fastest plain way, and the way Noether documents."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from typedflow.aero import AeroConfig

Sample = Mapping[str, Any]


class Draw(NamedTuple):
    # Batch keys and the sample keys that fill them; a packed key has several.
    fields: dict[str, tuple[str, ...]]
    rows: int
    supernodes: int = 0


def draws_of(config: AeroConfig) -> list[Draw]:
    draws = []
    if config.num_geometry_points:
        counts = int(config.num_geometry_points), int(config.num_geometry_supernodes)
        draws.append(Draw({"geometry_position": ("surface_position",)}, *counts))
    for domain in config.used_domains:
        for role, count in zip(("points", "queries", "anchors"), config.counts(domain), strict=True):
            fields: dict[str, tuple[str, ...]] = {f"{domain}_{role}": (f"{domain}_position",)}
            if config.use_physics_features:
                fields[f"{domain}_{role}_features"] = tuple(config.data_specs.features(domain))
            if role == config.mode:
                fields |= {f"{key}_target": (key,) for key in config.data_specs.outputs(domain)}
            supernodes = config.num_supernodes if (domain, role) == ("surface", "points") else 0
            draws += [Draw(fields, int(count), int(supernodes))] * bool(count)
    return draws


def floor(draws: Sequence[Draw], samples: Sequence[Sample], rng: np.random.Generator) -> dict[str, Tensor]:
    """`Generator.choice`, and one `take` for each field into the batch's buffer. The samples hold arrays."""
    batch: dict[str, Any] = {}
    for fields, count, supernodes in draws:
        places: list[tuple[str, Any]] = []
        for name, keys in fields.items():
            # Only surface_sdf may be absent; it is one column of zeros.
            widths = [samples[0][key].shape[1] if key in samples[0] else 1 for key in keys]
            buffer = batch[name] = np.empty((len(samples), count, sum(widths)), np.float32)
            start = 0
            for key, width in zip(keys, widths, strict=True):
                if key in samples[0]:
                    places.append((key, buffer[..., start : start + width]))
                else:
                    buffer[..., start] = 0
                start += width
        for at, sample in enumerate(samples):
            rows = rng.choice(len(sample[places[0][0]]), count, replace=False)
            for key, place in places:
                # In its default mode, `take` fills a copy of the buffer first.
                sample[key].take(rows, 0, place[at], "clip")
        if supernodes:
            chosen = [rng.choice(count, supernodes, replace=False) + at * count for at in range(len(samples))]
            batch |= {
                "supernode_idx": np.concatenate(chosen),
                "batch_idx": np.arange(len(samples)).repeat(count),
            }
    return {key: torch.from_numpy(value) for key, value in batch.items()}


def documented(draws: Sequence[Draw], samples: Sequence[Sample]) -> dict[str, Tensor]:
    """A deep copy, every row normalized, and a full permutation for each draw."""
    processed = []
    for sample in map(copy.deepcopy, samples):
        whole = {key: (value - 0.5) / 0.3 for key, value in sample.items() if isinstance(value, Tensor)}
        whole["surface_sdf"] = torch.zeros(len(whole["surface_position"]), 1)
        drawn: dict[str, Tensor] = {}
        for fields, count, supernodes in draws:
            rows = torch.randperm(len(whole[next(iter(fields.values()))[0]]))[:count]
            drawn |= {name: torch.cat([whole[key][rows] for key in keys], 1) for name, keys in fields.items()}
            if supernodes:
                drawn["supernode_idx"] = torch.randperm(count)[:supernodes]
        processed.append(drawn)
    return {key: torch.stack([each[key] for each in processed]) for key in processed[0]}
