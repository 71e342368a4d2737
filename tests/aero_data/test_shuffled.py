import copy
import os
import shutil
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

import typedflow
from tests.aero_data.cases import config_file, config_of, contents, fault, same, stored_folder
from tests.aero_data.test_convert import stored
from typedflow.aero import AeroConfig, AeroMultistagePipeline, GetitemDataset, convert, open_dataset, predict
from typedflow.data import fields, mapped_rows
from typedflow.loader import Loader
from typedflow.schema.errors import CheckError, ConfigError
from typedflow.stages.rows import bounds, gather

pytestmark = pytest.mark.filterwarnings("error::typedflow.schema.errors.TypedflowWarning")
ROWS = {"surface": 4000, "volume": 200_000}
COUNTS = {"num_surface_points": 256, "num_volume_points": 1024, "seed": 0}


def write_numbered(root, cases="ab", sizes=ROWS):
    """Every value of a row tells its number in the source."""
    for case in cases:
        (root / case).mkdir(parents=True)
        for domain, output in ("surface", "pressure"), ("volume", "velocity"):
            number = np.arange(sizes[domain], dtype=np.float32)[:, None]
            np.save(root / case / f"{domain}_position.npy", number + np.float32([0, 0.25, 0.5]))
            np.save(
                root / case / f"{domain}_{output}.npy", -number.repeat(1 if domain == "surface" else 3, 1)
            )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shuffled")
    write_numbered(folder / "cases")
    convert(AeroConfig.load(config_file(folder, **COUNTS)), folder / "store", shuffle=True)
    return folder


@pytest.fixture
def config(project):
    return AeroConfig.load(project / "store" / "config.yaml")


def runs(numbers, sample, domain):
    """How many runs of the store the source's rows `numbers` make."""
    places = sample[f"{domain}_position"][:, 0].argsort()[numbers.long()]
    return 1 + int((places.diff() % len(sample[f"{domain}_position"]) != 1).sum())


def test_each_domain_of_each_case_has_its_own_permutation(project, config):
    assert config.draw_blocks == 32
    first, second = open_dataset(config)
    for domain, output in ("surface", "pressure"), ("volume", "velocity"):
        numbers = first[f"{domain}_position"][:, 0]
        assert same(numbers[:, None], np.load(project / "store" / "a" / f"order@{domain}.npy"))
        assert torch.equal(numbers.sort().values, torch.arange(float(ROWS[domain])))
        assert abs(np.corrcoef(numbers, np.arange(ROWS[domain]))[0, 1]) < 0.05
        assert torch.equal(first[f"{domain}_{output}"][:, 0], -numbers)
        assert not torch.equal(second[f"{domain}_position"][:, 0], numbers)


def test_the_seed_fixes_the_bytes_and_a_second_run_follows_the_flags(tmp_path, cli):
    write_numbered(tmp_path / "cases", "a", {"surface": 20, "volume": 30})

    def after(folder, *flags):
        assert cli("convert", config_file(tmp_path), "-o", tmp_path / folder, *flags).code == 0
        return contents(tmp_path / folder)

    plain, shuffled = after("plain"), after("shuffled", "--shuffle")
    assert after("store", "--shuffle", "--seed", 1) != shuffled
    assert after("store", "--shuffle") == shuffled
    assert "1 unchanged" in cli("convert", config_file(tmp_path), "-o", tmp_path / "store", "--shuffle").out
    assert after("store") == plain


@pytest.mark.parametrize("debug", [False, True])
def test_a_batch_is_runs_of_aligned_rows(config, debug):
    sample, queried = open_dataset(config)[0], config.model_copy(update={"num_volume_queries": 1024})
    with typedflow.debug(debug):
        batch, with_queries = (AeroMultistagePipeline(each)([sample]) for each in (config, queried))
    for domain, output in ("surface", "pressure"), ("volume", "velocity"):
        numbers = batch[f"{domain}_position"][0, :, 0]
        assert len(numbers.unique()) == len(numbers)
        assert 25 <= runs(numbers, sample, domain) <= 32
        assert torch.equal(batch[f"{domain}_{output}_target"][0, :, 0], -numbers)
    queries = with_queries["volume_query_position"][0, :, 0]
    assert runs(queries, sample, "volume") <= 32
    assert torch.equal(with_queries["volume_velocity_target"][0, :, 0], -queries)
    assert torch.isin(queries, with_queries["volume_position"][0, :, 0]).float().mean() < 0.1


def test_a_batchs_mean_varies_as_that_of_an_exact_draw(config):
    pipeline, sample = AeroMultistagePipeline(config), open_dataset(config)[0]
    means = torch.stack(
        [pipeline([{**sample, "epoch": n}])["volume_position"][0, :, 0].mean() for n in range(300)]
    )
    exact = ROWS["volume"] ** 2 / 12 / 1024
    assert abs(means.mean() - ROWS["volume"] / 2) < 4 * (exact / 300) ** 0.5
    assert 0.7 < means.var() / exact < 1.4


def test_exact_draws_from_mapped_files_are_those_from_memory(project, monkeypatch):
    config, swept = AeroConfig.load(project / "config.yaml"), []
    monkeypatch.setattr(mapped_rows, "announce_sweep", lambda address, size: swept.append(size))
    pipeline, sample = AeroMultistagePipeline(config), open_dataset(config)[0]
    in_memory = pipeline([copy.deepcopy(open_dataset(config)[0])])
    assert not swept
    torch.testing.assert_close(pipeline([sample]), in_memory, rtol=0, atol=0)
    assert swept == [12 * ROWS["volume"]] * 2


RUNS = np.r_[150_000:150_100, 199_990:200_000, 0:90]


def write_one_row(sample, path):
    sample["volume_position"].numpy()[150_050] = 7


def replace_the_file(sample, path):
    np.save(other := path.with_name("other.npy"), np.zeros((ROWS["volume"], 3), np.float32))
    other.replace(path)


def drop_from_the_cache(sample, path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems read runs through the mapping")
@pytest.mark.parametrize("change", [lambda *_: None, write_one_row, replace_the_file, drop_from_the_cache])
def test_runs_are_the_samples_values_whatever_became_of_it_or_its_file(project, tmp_path, change):
    store = shutil.copytree(project / "store", tmp_path / "store")
    sample, descriptors = stored(store)[0], len(list(Path("/proc/self/fd").iterdir()))
    change(sample, stored_folder(store, "a") / "volume_position.npy")
    for key, gathered in gather(sample, ["volume_position", "volume_velocity"], RUNS).items():
        assert torch.equal(gathered, sample[key][RUNS])
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors


class Unnamed(GetitemDataset):
    def __len__(self):
        return 1


def test_draw_blocks_is_refused_on_data_that_is_not_shuffled(project, config, tmp_path):
    source = AeroConfig.load(project / "config.yaml")
    in_blocks = source.model_copy(update={"draw_blocks": 8})
    convert(source, tmp_path / "plain")
    plain = AeroConfig.load(tmp_path / "plain" / "config.yaml").model_copy(update={"draw_blocks": 8})
    for refused in (
        lambda: open_dataset(in_blocks),
        lambda: open_dataset(plain),
        lambda: convert(in_blocks, tmp_path / "plain"),
        lambda: Unnamed(in_blocks),
    ):
        with pytest.raises(ConfigError, match="--shuffle"):
            refused()
    with pytest.raises(CheckError, match="is not shuffled"):
        AeroMultistagePipeline(config)([open_dataset(source)[0]])
    convert(in_blocks, tmp_path / "plain", shuffle=True)
    assert AeroConfig.load(tmp_path / "plain" / "config.yaml").draw_blocks == 8


def test_rows_that_were_sorted_again_are_drawn_exactly(config):
    sample = open_dataset(config)[0]
    order = sample["volume_position"][:, 0].argsort()
    sample |= {key: sample[key][order] for key in ("volume_position", "volume_velocity")}
    assert runs(AeroMultistagePipeline(config)([sample])["volume_position"][0, :, 0], sample, "volume") > 1000


def test_a_file_that_was_not_shuffled_with_its_domain_is_refused(project, tmp_path):
    store = shutil.copytree(project / "store", tmp_path / "store")
    np.save(store / "a" / "surface_sdf.npy", np.arange(4000.0))
    config = config_of(store, num_surface_points=1, use_physics_features=True)
    assert "was not shuffled with them" in fault(lambda: open_dataset(config)[0])


def test_workers_and_a_resumed_loader_give_the_same_batches(config):
    def loader(**options):
        return Loader(open_dataset(config), AeroMultistagePipeline(config), shuffle=True, **options)

    whole, stopped, resumed = list(loader()), loader(), loader(num_workers=1)
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    torch.testing.assert_close(list(resumed), whole[1:], rtol=0, atol=0)


def test_a_fresh_process_has_a_fields_bounds_without_reading_it(config, monkeypatch):
    monkeypatch.setattr(fields.Field, "view", None)
    monkeypatch.setattr(fields.Field, "read", None)
    assert np.array(bounds(open_dataset(config)[0], "volume_position")).tolist() == [
        [0, 0.25, 0.5],
        [199_999, 199_999.25, 199_999.5],
    ]


def test_predictions_have_the_stores_order_and_write_vtk_puts_them_back(tmp_path):
    pyvista = pytest.importorskip("pyvista")
    mesh = pyvista.Sphere(theta_resolution=12, phi_resolution=12)
    mesh.cell_data["p"] = np.arange(mesh.n_cells, dtype=np.float32)
    (tmp_path / "cases" / "a").mkdir(parents=True)
    mesh.save(tmp_path / "cases" / "a" / "body.vtp")
    for key in "volume_position", "volume_velocity":
        np.save(tmp_path / "cases" / "a" / f"{key}.npy", points := np.arange(150.0).reshape(50, 3))
    fields = {"surface_position": "body.vtp", "surface_pressure": {"file": "body.vtp", "array": "p"}}
    source = config_of(tmp_path / "cases", {"fields": fields}, num_surface_points=64, num_volume_points=40)
    convert(source, tmp_path / "store", shuffle=True)
    config = AeroConfig.load(tmp_path / "store" / "config.yaml")
    dataset = open_dataset(config)
    results = predict(lambda batch: batch, AeroMultistagePipeline(config), dataset[0], chunk_size=70)
    assert torch.equal(results["surface_pressure"], dataset[0]["surface_pressure"])
    assert not same(results["surface_pressure"], mesh["p"])
    body, cloud = map(pyvista.read, dataset.write_vtk(0, results, tmp_path / "out"))
    assert np.array_equal(body.cell_data["surface_pressure"].ravel(), mesh["p"])
    assert np.array_equal(cloud.points, points)
    assert np.array_equal(cloud["volume_velocity"], points)


def test_shuffling_adds_less_than_a_field_and_the_permutation_to_memory(tmp_path):
    write_numbered(tmp_path / "cases", "a", {"surface": 10, "volume": (count := 500_000)})
    peaks = []
    for shuffle in False, True:
        tracemalloc.start()
        convert(config_of(tmp_path / "cases"), tmp_path / str(shuffle), shuffle=shuffle)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < count * (12 + 4)


def test_a_store_keeps_its_steps_and_draws_in_blocks_under_them(tmp_path):
    pyvista = pytest.importorskip("pyvista")
    mesh = pyvista.Sphere(center=(5, 0, 0))
    mesh["p"] = np.arange(mesh.n_points, dtype=np.float32)
    (tmp_path / "cases").mkdir()
    mesh.save(tmp_path / "cases" / "ball.vtp")
    source = config_of(
        tmp_path / "cases",
        {
            "files": "*.vtp",
            "fields": {"surface_pressure": {"array": "p"}, "surface_normals": {"derive": "normals"}},
        },
        data_specs={
            "position_dim": 3,
            "domains": {"surface": {"output_dims": {"pressure": 1}, "feature_dim": {"surface_normals": 3}}},
        },
        use_physics_features=True,
        num_surface_points=256,
        seed=0,
        transforms=[{"stage": "Center"}],
        augmentations=[{"stage": "RandomRotation", "axis": "z", "degrees": 180}],
    )
    convert(source, tmp_path / "store", shuffle=True)
    config = AeroConfig.load(tmp_path / "store" / "config.yaml")
    dataset, pipeline = open_dataset(config), AeroMultistagePipeline(config)
    batch = pipeline([sample := dataset[0]])
    # On a centred sphere of radius 0.5, positions and normals that turn together stay parallel.
    torch.testing.assert_close(batch["surface_position"] * 2, batch["surface_features"], atol=0.05, rtol=0)
    places = sample["surface_pressure"][:, 0].argsort()[batch["surface_pressure_target"].flatten().long()]
    assert (places.diff() % mesh.n_points != 1).sum() < 32
    (written,) = dataset.write_vtk(0, predict(lambda batch: batch, pipeline, sample), tmp_path / "out")
    assert np.array_equal(pyvista.read(written)["surface_pressure"].ravel(), mesh["p"])
