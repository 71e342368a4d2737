"""A graph network that steps in time, rolled out on meshes that it has not seen.

    python examples/graph_rollout.py OUTPUT_FOLDER

It first solves the heat equation on 13 plates by finite elements, each with its own size, mesh and
diffusivity. One side is a heater. The network learns on ten, and is compared with persistence on three.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyvista
import torch
from scipy.linalg import expm
from scipy.spatial import Delaunay
from torch import Tensor, nn

from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, measure, open_dataset, rollout
from typedflow.loader import Loader

CONFIG = Path(__file__).parent / "configs" / "graph_rollout.yaml"
HEATER = 1  # The first entry of the config's `block`.
STEPS = 15


def layers(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 32), nn.SiLU(), nn.Linear(32, outputs))


class GraphNet(nn.Module):
    """Encodes the nodes, passes messages along the edges, and decodes each node's change."""

    def __init__(self, width: int = 16, depth: int = 2) -> None:
        super().__init__()
        self.node_types = nn.Embedding(3, width)
        self.encode, self.decode = nn.Linear(2, width), layers(width, 1)
        self.messages = nn.ModuleList(layers(width + 3, width) for _ in range(depth))
        self.updates = nn.ModuleList(layers(2 * width, width) for _ in range(depth))

    def forward(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        senders, receivers = batch["plate_edge_index"]
        diffusivity = batch["diffusivity"][batch["plate_batch_idx"]]
        nodes = self.encode(torch.cat([batch["plate_temperature_history"][:, -1], diffusivity], dim=1))
        nodes = nodes + self.node_types(batch["plate_node_type"][:, 0])
        for message, update in zip(self.messages, self.updates, strict=True):
            sent = message(
                torch.cat([nodes[senders] - nodes[receivers], batch["plate_edge_features"]], dim=1)
            )
            received = torch.zeros_like(nodes).index_add(0, receivers, sent)
            nodes = nodes + update(torch.cat([nodes, received], dim=1))
        return {"plate_temperature": self.decode(nodes)[:, None]}


def simulate(folder: Path, rng: np.random.Generator) -> None:
    """Linear triangles with lumped masses, and exact steps in time."""
    sides = rng.integers(8, 13, 2)
    lattice = np.argwhere(np.ones(sides + 1))
    is_inside = (lattice > 0) & (lattice < sides)
    points = lattice + is_inside * rng.uniform(-0.25, 0.25, lattice.shape)
    triangles = Delaunay(points).simplices
    opposite = points[triangles[:, [2, 0, 1]]] - points[triangles[:, [1, 2, 0]]]
    areas = abs(np.linalg.det(opposite[:, :2]))[:, None, None] / 2
    stiffness = np.zeros((len(points), len(points)))
    np.add.at(stiffness, (triangles[:, :, None], triangles[:, None]), opposite @ opposite.mT / (4 * areas))
    masses = np.bincount(triangles.ravel(), areas.repeat(3) / 3)
    diffusivity, is_heated = rng.uniform(0.1, 0.3), lattice[:, 0] == 0
    step = expm(-diffusivity * stiffness * (~is_heated / masses)[:, None])

    spots = np.linalg.norm(points[:, None] - rng.uniform(0, sides, (6, 2)), axis=2)
    temperature = np.where(is_heated, 350, 300 + np.exp(-(spots**2) / 4) @ rng.uniform(-40, 40, 6))
    places = np.pad(points, [(0, 0), (0, 1)])
    mesh = pyvista.UnstructuredGrid({pyvista.CellType.TRIANGLE: triangles}, places)
    folder.mkdir(parents=True, exist_ok=True)
    for time in range(STEPS + 1):
        mesh["T"], temperature = temperature, step @ temperature
        mesh.save(folder / f"heat_{time}.vtu")
    patches = {"heater": places[is_heated], "insulated": places[~is_inside.all(axis=1)]}
    pyvista.MultiBlock({name: pyvista.PolyData(each) for name, each in patches.items()}).save(
        folder / "boundary.vtm"
    )
    np.save(folder / "diffusivity.npy", diffusivity)


def prepare(folder: Path) -> AeroConfig:
    """The plates, and what `typedflow convert` and `typedflow stats` make of them."""
    for number in range(13):
        simulate(folder / "plates" / f"plate_{number}", np.random.default_rng(number))
    (folder / CONFIG.name).write_bytes(CONFIG.read_bytes())
    for failure in convert(AeroConfig.load(folder / CONFIG.name), folder / "store").failed.values():
        raise failure
    stored = AeroConfig.load(folder / "store" / "config.yaml")
    return stored.model_copy(update={"normalize": True, "dataset_statistics": measure(stored).statistics})


def main(folder: Path, epochs: int = 30) -> tuple[float, float]:
    config = prepare(folder)
    pipeline = AeroMultistagePipeline(config)
    loader = Loader(open_dataset(config, "train"), pipeline, batch_size=4, shuffle=True, seed=0)

    torch.manual_seed(0)
    model = GraphNet()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            misses = model(batch)["plate_temperature"] - batch["plate_temperature_target"]
            misses[batch["plate_node_type"][:, 0] != HEATER].square().mean().backward()
            optimizer.step()
            schedule.step()

    held_out, errors = open_dataset(config, "test"), []
    for case, (first, *_) in held_out.windows_by_case().items():
        start, truth = held_out[first], held_out.future(first)["plate_temperature"]
        states = rollout(model, pipeline, start, STEPS, hold=start["plate_node_type"][:, 0] == HEATER)
        guesses = states["plate_temperature"], start["plate_temperature"][:, :1]
        error, persistence = (float((each - truth).square().mean().sqrt()) for each in guesses)
        print(f"{case}: RMS error over {STEPS} steps {error:.2f} K, by persistence {persistence:.2f} K")
        errors.append((error, persistence))
    error, persistence = np.mean(errors, axis=0)
    return error, persistence


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "graph_rollout"))
