"""From solver output to ParaView: convert, measure, train and evaluate.

    python examples/train_surrogate.py OUTPUT_FOLDER

It learns the surface pressure of Ahmed bodies, or of made-up spheres where those files are absent.
The config centres each body, and mirrors it at random for training.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from surrogate_schemas import Batch, Sample
from torch import Tensor, nn

from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    ForceKeys,
    convert,
    evaluate,
    measure,
    open_dataset,
    write_sphere_cases,
)
from typedflow.loader import Loader

CONFIG = Path(__file__).parent / "configs" / "surrogate.yaml"


class PointModel(nn.Module):
    """Each point's pressure from its place within the body's bounds and its normal."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(6, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 1)
        )

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        centred = batch["surface_position"] - 500  # Positions are normalized to [0, 1000].
        relative = 2 * centred / centred.abs().amax(dim=1, keepdim=True)
        return {"surface_pressure": self.layers(torch.cat([relative, batch["surface_features"]], dim=-1))}


def weighted_loss(predicted: Tensor, batch: Batch) -> Tensor:
    """The mean squared error over the surface, so that a finely meshed corner counts only by its area."""
    area = batch["surface_area"]
    return ((predicted - batch["surface_pressure_target"]).square() * area).sum() / area.sum()


def write_spheres(folder: Path) -> None:
    for case in write_sphere_cases(folder):
        radii = np.linalg.norm(np.load(case / "surface_position.npy"), axis=1)
        np.save(case / "surface_area.npy", 4 * np.pi * radii**2 / len(radii))


def prepare(folder: Path, config_file: Path) -> AeroConfig:
    """What `typedflow convert` and `typedflow stats` do."""
    config = AeroConfig.load(config_file)
    if config.dataset is None or not config.dataset.root.is_dir():
        write_spheres(folder / "spheres")
        spheres = {"root": folder / "spheres", "cases": "sphere_*", "splits": {"test": ["sphere_6"]}}
        config = config.model_copy(update={"dataset": spheres})
    for failure in convert(config, folder / "store").failed.values():
        raise failure
    stored = AeroConfig.load(folder / "store" / "config.yaml")
    return stored.model_copy(update={"normalize": True, "dataset_statistics": measure(stored).statistics})


def main(folder: Path, config_file: Path = CONFIG, epochs: int = 600) -> tuple[float, float]:
    config = prepare(folder, config_file)
    pipeline = AeroMultistagePipeline(config, sample=Sample, batch=Batch)
    loader = Loader(open_dataset(config, "train", Sample), pipeline, batch_size=2, shuffle=True, seed=0)

    torch.manual_seed(0)
    model = PointModel()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            loss = weighted_loss(model(batch)["surface_pressure"], batch)
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()

    def training_mean(batch: Batch) -> dict[str, Tensor]:
        """A normalized pressure of zero."""
        return {"surface_pressure": torch.zeros_like(batch["surface_area"])}

    held_out = open_dataset(config, "test", Sample)
    forces = ForceKeys(pressure="surface_pressure", normals="surface_normals", area="surface_area")
    report = evaluate(model, pipeline, held_out, 2048, forces=forces, vtk_directory=folder / "results")
    error, baseline = (
        each.means["surface_pressure"]["rmse"]
        for each in (report, evaluate(training_mean, pipeline, held_out))
    )
    print(report)
    print(f"The training mean has an rmse of {baseline:.4f}. Open {folder / 'results'} in ParaView.")
    return error, baseline


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "surrogate"))
