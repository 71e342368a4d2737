import numpy as np
import pytest

from typedflow.aero import AeroConfig, preview


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    """The panels of the preview of two cases, each of which holds `values`."""

    def panels(values, axes, dimensions, **keys):
        np.save(tmp_path / "u.npy", np.stack([values, values]).astype(np.float32))
        config = {
            "data_specs": {"position_dim": dimensions, "domains": {"volume": {"output_dims": {"u": 1}}}},
            "dataset": {"root": tmp_path, "files": "u.npy", "fields": {"volume_u": {"axes": f"case {axes}"}}},
        }
        figures, write = [], preview.write_figure
        monkeypatch.setattr(
            preview, "write_figure", lambda path, each: write(path, figures.append(each) or each)
        )
        preview.write_preview(AeroConfig.model_validate(config | keys), tmp_path / "batch.png")
        return [each for each in figures[0].axes if each.get_title()]

    return panels


def numbered(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_a_grid_is_a_picture_with_x_across(drawn, layout):
    first, _ = drawn(numbered(5, 3), "x y", 2, grid={"domain": "volume", "layout": layout})
    [cells] = first.collections
    assert np.array_equal(cells.get_array(), numbered(5, 3))
    assert cells.get_coordinates()[:, 0, 0].tolist() == [-0.125, 0.125, 0.375, 0.625, 0.875, 1.125]
    assert first.get_title() == "u.npy/0: volume_u\n5 by 3 points"


def test_a_block_is_cut_through_the_middle_of_its_shortest_axis(drawn):
    first, _ = drawn(numbered(5, 3, 4), "x y z", 3, grid={"domain": "volume"})
    assert np.array_equal(first.collections[0].get_array(), numbered(5, 3, 4)[:, 1])
    assert (first.get_xlabel(), first.get_ylabel()) == ("x", "z")
    assert first.get_title().endswith("at y[1]")


def test_a_window_shows_its_states_on_one_scale_without_noise(drawn):
    time = {"history": 2, "stride": 2, "target": "delta", "noise": 1}
    panels = drawn(numbered(7, 4), "time x", 1, grid={"domain": "volume"}, time=time)
    assert [each.lines[0].get_ydata().tolist() for each in panels] == numbered(7, 4)[:5:2].tolist() * 2
    assert panels[0].get_ylim() == panels[2].get_ylim()
    assert panels[5].get_title().startswith("u.npy/1: volume_u\ntarget at the time 4")


def test_a_graph_in_time_has_each_edge_once(drawn):
    keys = {"graph": {"domain": "volume", "edges": {"radius": 0.6}}, "time": {}}
    _, target, *_ = drawn(numbered(2, 3, 3), "time x y", 2, **keys)
    ends = target.lines[0].get_xydata().reshape(-1, 3, 2)
    assert np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).tolist() == [0.5] * 12
    assert target.collections[0].get_array().tolist() == list(range(9, 18))
    assert target.collections[0].get_clim() == pytest.approx((0.17, 16.83))


def test_the_labels_of_a_cube_are_in_the_picture(drawn):
    *_, last = drawn(numbered(3, 3, 3), "x y z", 3, graph={"domain": "volume", "edges": {"nearest": 3}})
    last.figure.draw_without_rendering()
    for axis in (last.xaxis, last.yaxis, last.zaxis):
        assert last.figure.bbox.count_contains(axis.label.get_window_extent().corners()) == 4


@pytest.mark.parametrize("counts", [{}, {"num_volume_queries": 3}])
def test_points_in_time_are_the_same_at_each_step(drawn, counts):
    history, target, *_ = drawn(numbered(2, 3, 3), "time x y", 2, time={}, num_volume_points=4, **counts)
    assert (target.collections[0].get_array() - history.collections[0].get_array() == 9).all()
