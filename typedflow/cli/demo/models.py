"""The demo's two small models, and their training."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset
from typedflow.loader import Loader

_UPDATES = 300


class PressureNetwork(nn.Module):
    """The pressure at each point of a sphere, from its normal."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 32), nn.GELU(), nn.Linear(32, 1))

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"surface_pressure": self.layers(batch["surface_features"])}


class WaveStepper(nn.Module):
    """Each point's next height, from the last two heights around it."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(2, 1, 5, padding=2, padding_mode="circular")

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"volume_height": self.convolution(batch["volume_height_history"][:, 0])[:, None]}


def trained(make_model: Callable[[], nn.Module], config: AeroConfig, output: str) -> nn.Module:
    torch.manual_seed(0)
    model = make_model()
    loader = Loader(open_dataset(config, "train"), AeroMultistagePipeline(config), batch_size=5, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    epochs = _UPDATES // len(loader)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.mse_loss(model(batch)[output], batch[f"{output}_target"]))
            optimizer.step()
        schedule.step()
    return model
