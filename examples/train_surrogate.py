"""From solver output to ParaView: convert, measure, train, predict and write.

    python examples/train_surrogate.py OUTPUT_FOLDER

It learns the surface pressure of Ahmed bodies, or of made-up spheres where those files are absent.
"""

import sys
from pathlib import Path

import torch
from surrogate_schemas import Batch, Sample
from torch import Tensor, nn

from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    convert,
    measure,
    open_dataset,
    predict,
    write_sphere_cases,
)
from typedflow.loader import Loader

CONFIG = Path(__file__).parent / "configs" / "surrogate.yaml"


class PointModel(nn.Module):
    """Each point's pressure from its position and its normal."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(6, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 1)
        )

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        centred = batch["surface_position"] / 250 - 2  # Positions are normalized to [0, 1000].
        return {"surface_pressure": self.layers(torch.cat([centred, batch["surface_features"]], dim=-1))}


def prepare(folder: Path, config_file: Path) -> AeroConfig:
    """What `typedflow convert` and `typedflow stats` do."""
    config = AeroConfig.load(config_file)
    if config.dataset is None or not config.dataset.root.is_dir():
        write_sphere_cases(folder / "spheres")
        spheres = {"root": folder / "spheres", "cases": "sphere_*", "splits": {"test": ["sphere_6"]}}
        config = config.model_copy(update={"dataset": spheres})
    for failure in convert(config, folder / "store").failed.values():
        raise failure
    stored = AeroConfig.load(folder / "store" / "config.yaml")
    return stored.model_copy(update={"normalize": True, "dataset_statistics": measure(stored).statistics})


def main(folder: Path, config_file: Path = CONFIG, epochs: int = 600) -> tuple[float, float]:
    config = prepare(folder, config_file)
    pipeline = AeroMultistagePipeline(config, sample=Sample, batch=Batch)
    loader = Loader(open_dataset(config, "train", Sample), pipeline, batch_size=2, shuffle=True)

    torch.manual_seed(0)
    model = PointModel()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(batch)["surface_pressure"], batch["surface_pressure_target"])
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()

    held_out = open_dataset(config, "test", Sample)
    truth = held_out[0]["surface_pressure"]
    predicted = predict(model, pipeline, held_out[0], chunk_size=2048)["surface_pressure"]
    fields = {"prediction": predicted, "truth": truth, "error": predicted - truth}
    written = held_out.write_vtk(0, fields, folder / "results")

    # A normalized target of zero is the training mean.
    training_mean = pipeline.inverse({"surface_pressure": torch.zeros_like(truth)})["surface_pressure"]
    error, baseline = (float((guess - truth).square().mean().sqrt()) for guess in (predicted, training_mean))
    print(f"RMS error on {held_out.case_name(0)}: {error:.4f}; of the training mean: {baseline:.4f}")
    print(f"Open {written[0]} in ParaView.")
    return error, baseline


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "surrogate"))
