"""The whole way on the Ahmed bodies, with no warning and no key beyond those that `init` suggests."""

from pathlib import Path

import numpy as np
import pytest
import torch

from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset, predict
from typedflow.loader import Loader

pyvista = pytest.importorskip("pyvista")


@pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")
def test_init_stats_convert_train_predict_and_write(shared_data, tmp_path, monkeypatch, cli):
    def run(*words):
        done = cli(*words)
        assert (done.code, done.err) == (0, "")

    monkeypatch.chdir(tmp_path)
    run("init", shared_data / "cfd/ahmedml", "-o", "ahmed.yaml")
    with Path("ahmed.yaml").open("a") as draft:
        draft.write("dataset_statistics: stats.yaml\nnormalize: true\n")
    for _ in range(2):
        run("stats", "ahmed.yaml", "-o", "stats.yaml")
        run("convert", "ahmed.yaml", "-o", "store", "--shuffle")
    run("run", "store/config.yaml")

    config = AeroConfig.load("store/config.yaml")
    pipeline = AeroMultistagePipeline(config)
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.GELU(), torch.nn.Linear(32, 1))

    def model(batch):
        return {"surface_pressure": layers(batch["surface_position"] / 100 - 5)}

    optimizer, losses = torch.optim.Adam(layers.parameters(), 0.02), []
    loader = Loader(open_dataset(config, "train"), pipeline, batch_size=4, shuffle=True, seed=0)
    for _ in range(60):
        for batch in loader:
            optimizer.zero_grad()
            loss = (model(batch)["surface_pressure"] - batch["surface_pressure_target"]).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert losses[-1] < 0.9 * losses[0]

    test = open_dataset(config, "test")
    [held_out] = Loader(test, pipeline, fixed_sampling=True)
    scales = held_out["surface_position"][0].std(0) / pipeline.inverse(held_out)["surface_position"][0].std(0)
    assert scales.max() / scales.min() < 1.001
    error = predict(model, pipeline, test[0])["surface_pressure"] - test[0]["surface_pressure"]
    for _ in range(2):
        [written] = test.write_vtk(0, {"surface_error": error}, "results")
    assert np.array_equal(np.sort(pyvista.read(written)["surface_error"].ravel()), np.sort(error.ravel()))
    assert sorted(path.name for path in Path().iterdir()) == ["ahmed.yaml", "results", "stats.yaml", "store"]
