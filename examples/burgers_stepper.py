"""A time stepper for Burgers' equation, rolled out on held-out trajectories.

    python examples/burgers_stepper.py DATA_FOLDER

The folder holds burgers_test_16.pt, from github.com/neuraloperator/neuraloperator (MIT licence).
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from typedflow.aero import AeroConfig, AeroMultistagePipeline, measure, open_dataset, rollout
from typedflow.loader import Loader

CONFIG = Path(__file__).parent / "configs" / "burgers.yaml"


class Stepper(nn.Module):
    """Each point's next change, from the last two states of its neighbours on the ring."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(2, 32, 5, padding=2, padding_mode="circular"), nn.GELU(), nn.Conv1d(32, 1, 1)
        )

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        history = batch["volume_u_history"]  # [batch, 1, history, x]
        return {"volume_u": self.layers(history[:, 0])[:, None]}


def main(data: Path, epochs: int = 3) -> tuple[float, float]:
    config = AeroConfig.load(CONFIG)
    assert config.dataset is not None
    config = config.model_copy(update={"dataset": config.dataset.model_copy(update={"root": data})})
    config = config.model_copy(update={"normalize": True, "dataset_statistics": measure(config).statistics})
    pipeline = AeroMultistagePipeline(config)
    loader = Loader(open_dataset(config, "train"), pipeline, batch_size=32, shuffle=True, seed=0)

    torch.manual_seed(0)
    model = Stepper()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.mse_loss(model(batch)["volume_u"], batch["volume_u_target"])
            )
            optimizer.step()
            schedule.step()

    held_out, errors = open_dataset(config, "test"), []
    for first, *_ in held_out.windows_by_case().values():
        true, present = held_out.future(first)["volume_u"], held_out[first]["volume_u"][:, 1:2]
        rolled = rollout(model, pipeline, held_out[first], steps=true.shape[1])["volume_u"]
        errors.append(torch.stack([(each - true).norm() / true.norm() for each in (rolled, present)]))
    error, persistence = torch.stack(errors).mean(0).tolist()
    print(
        f"Relative L2 error on {len(errors)} held-out cases: {error:.4f}. Persistence has {persistence:.4f}."
    )
    return error, persistence


if __name__ == "__main__":
    main(Path(sys.argv[1]))
