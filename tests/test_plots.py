import numpy as np
import pytest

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
