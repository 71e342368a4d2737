"""A Fourier neural operator learns the pressure of Darcy flow from the permeability, on a grid.

    python examples/darcy_operator.py FOLDER

The folder has darcy_train_16.pt and darcy_test_16.pt of github.com/neuraloperator/neuraloperator.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from typedflow.aero import AeroConfig, AeroMultistagePipeline, evaluate, measure, open_dataset
from typedflow.loader import Loader

CONFIG = Path(__file__).parent / "configs" / "darcy.yaml"


class FourierLayer(nn.Module):
    """Mixes the channels of the longest waves, and of each point. It takes a grid of any resolution."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.weights = nn.Parameter(torch.randn(2 * modes, modes, width, width, dtype=torch.cfloat) / width)
        self.pointwise = nn.Conv2d(width, width, 1)

    def forward(self, values: Tensor) -> Tensor:
        waves, along_x = torch.fft.rfft2(values), torch.arange(-self.modes, self.modes)
        mixed = torch.zeros_like(waves)
        longest = waves[:, :, along_x, : self.modes]
        mixed[:, :, along_x, : self.modes] = torch.einsum("bixy,xyio->boxy", longest, self.weights)
        return nn.functional.gelu(torch.fft.irfft2(mixed, values.shape[2:]) + self.pointwise(values))


class Operator(nn.Module):
    def __init__(self, width: int = 16, modes: int = 5) -> None:
        super().__init__()
        layers = [FourierLayer(width, modes) for _ in range(3)]
        self.layers = nn.Sequential(nn.Conv2d(3, width, 1), *layers, nn.Conv2d(width, 1, 1))

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        places = batch["volume_position"] / 500 - 1  # Positions are normalized to [0, 1000].
        return {"volume_pressure": self.layers(torch.cat([places, batch["volume_features"]], dim=1))}


def main(folder: Path, epochs: int = 10) -> tuple[float, float]:
    config = AeroConfig.load(CONFIG)
    assert config.dataset is not None
    config = config.model_copy(update={"dataset": config.dataset.model_copy(update={"root": folder})})
    config = config.model_copy(update={"normalize": True, "dataset_statistics": measure(config).statistics})
    pipeline = AeroMultistagePipeline(config)
    loader = Loader(open_dataset(config, "train"), pipeline, batch_size=20, shuffle=True, seed=0)

    torch.manual_seed(0)
    model = Operator()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(batch)["volume_pressure"], batch["volume_pressure_target"])
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()

    def training_mean(batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """A normalized pressure of zero."""
        return {"volume_pressure": torch.zeros_like(batch["volume_features"])}

    held_out = open_dataset(config, "test")
    error, baseline = (
        evaluate(each, pipeline, held_out).means["volume_pressure"]["rmse"] for each in (model, training_mean)
    )
    print(
        f"On {len(held_out)} held-out cases the rmse is {error:.4f}, and the training mean's {baseline:.4f}."
    )
    return error, baseline


if __name__ == "__main__":
    main(Path(sys.argv[1]))
