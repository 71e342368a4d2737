import runpy

from tests.conftest import ROOT


def test_the_fourier_operator_beats_the_mean_on_the_held_out_file(shared_data):
    main = runpy.run_path(str(ROOT / "examples" / "darcy_operator.py"))["main"]
    error, baseline = main(shared_data / "formats" / "darcy_grid", epochs=1)
    assert error < 0.7 * baseline
