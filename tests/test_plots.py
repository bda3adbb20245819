import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import harmonium as hm
from harmonium import plots
from harmonium.diagnostics import Diagnosis
from harmonium.plots import image_grid

BORDER = 64


def test_tiles_are_drawn_in_reading_order():
    picture = image_grid([[0, 1], [1, 1], [0.2, 0]], (1, 2), zoom=1)
    b = BORDER
    assert picture.mode == "L"
    assert np.asarray(picture).tolist() == [
        [b, b, b, b, b, b, b],
        [b, 0, 255, b, 255, 255, b],
        [b, b, b, b, b, b, b],
        [b, 51, 0, b, b, b, b],
        [b, b, b, b, b, b, b],
    ]


@pytest.mark.parametrize(
    ("row", "limits", "greys"),
    [
        ([-2, 0, 1, 2], None, [0, 128, 191, 255]),
        ([0, 100, 200, 255], None, [0, 100, 200, 255]),
        ([0, 0, 0, 0], None, [0, 0, 0, 0]),
        ([-5, 0, 2, 50], (0, 10), [0, 0, 51, 255]),
    ],
)
def test_values_map_to_greys(row, limits, greys):
    picture = np.asarray(image_grid([row], limits=limits, zoom=1))
    assert picture[1:3, 1:3].ravel().tolist() == greys


def test_a_row_that_is_not_square_is_padded():
    picture = np.asarray(image_grid(np.ones((1, 5)), zoom=1))
    assert picture[1:-1, 1:-1].tolist() == [[255, 255, 255], [255, 255, BORDER]]


def test_small_images_are_enlarged():
    assert image_grid(np.ones((6, 64)), n_columns=3).size == (3 * 49 + 1, 2 * 49 + 1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.ones((2, 6)), {"shape": (2, 2)}, "product is 6"),
        (np.ones((0, 4)), {}, "non-empty"),
        ([[np.nan]], {}, "finite"),
        ([[1]], {"zoom": 0}, "at least 1"),
    ],
)
def test_bad_requests_are_explained(rows, options, message):
    with pytest.raises(ValueError, match=message):
        image_grid(rows, **options)


def test_matplotlib_waits_for_a_figure():
    code = "import sys, harmonium.cli, harmonium.plots; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_figures_show_the_numbers_and_leave_the_settings_alone(digits):
    model = hm.RBM(4, n_epochs=3, random_state=0, n_threads=1).fit(digits)
    diagnosis, settings = Diagnosis(model, digits, quick=True, n_samples=50), matplotlib.rcParams.copy()
    assert_allclose(plots.plot_learning(diagnosis).axes[0].lines[0].get_ydata(), [r["error"] for r in model.history_])
    points = plots.plot_moments(diagnosis).axes[0].collections[0].get_offsets()
    assert_allclose(np.sort(points[:, 0]), np.sort(digits.mean(axis=0)), atol=1e-6)
    samples = plots.plot_samples(diagnosis)
    assert_array_equal(samples.axes[1].images[0].get_array()[1:17:2, 1:17:2].ravel(), 255 * diagnosis.samples[0])
    assert samples._repr_png_().startswith(b"\x89PNG")
    assert dict.items(matplotlib.rcParams) == dict.items(settings)
    assert "matplotlib.pyplot" not in sys.modules
    with pytest.raises(ValueError, match="no couplings"):
        plots.plot_couplings(diagnosis)


def test_couplings_are_drawn_as_the_model_states_them():
    couplings = np.array([[0, 0.5, 0], [0.5, 0, -1], [0, -1, 0]])
    model = hm.BoltzmannMachine.from_parameters(None, np.zeros(3), None, visible_couplings=couplings, visible="spin")
    diagnosis = Diagnosis(model, np.ones((20, 3)))
    assert_allclose(plots.plot_couplings(diagnosis).axes[0].images[0].get_array(), couplings)
    assert diagnosis.couplings.strongest(5) == [("1", "2", -1), ("0", "1", 0.5)]


def test_sequences_are_drawn_by_letter_and_their_couplings_as_scores():
    letters = np.random.default_rng(0).choice(list("-ACGU"), (30, 6))
    model = hm.BoltzmannMachine(2, visible="categorical", n_epochs=2, random_state=0, n_threads=1).fit(letters)
    diagnosis = Diagnosis(model, letters, quick=True, n_samples=20)
    drawn = np.array(list(model.alphabet_))[plots.plot_samples(diagnosis).axes[0].images[0].get_array()]
    assert sorted(map("".join, drawn)) == sorted(map("".join, letters))
    assert_allclose(plots.plot_couplings(diagnosis).axes[0].images[0].get_array(), model.coupling_scores(), atol=1e-6)
    assert plots.plot_filters(diagnosis).axes[0].images[0].get_array().shape == (2, 6)


def test_coupling_scores_do_not_depend_on_the_units_of_columns():
    couplings = np.array([[0, 0.6, 0.1], [0.6, 0, -0.2], [0.1, -0.2, 0]])
    plain, rescaled = (
        hm.BoltzmannMachine.from_parameters(
            None, np.zeros(3), None, visible_couplings=couplings / np.outer(units, units), visible_variance=units**2
        )
        for units in (np.ones(3), np.array([9000, 3000, 0.1]))
    )
    assert_allclose(rescaled.coupling_scores(), plain.coupling_scores(), atol=1e-6)
    assert_allclose(Diagnosis(rescaled, np.ones((20, 3))).couplings.matrix, couplings, atol=1e-6)
