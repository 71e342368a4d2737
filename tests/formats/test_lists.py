import numpy as np
import pytest

from typedflow.data.geometry.lists import Lists, rings


def lists(*rows):
    return Lists.of_sizes(np.array([len(row) for row in rows]), np.concatenate(rows))


def rows_of(given):
    return [each.tolist() for each in np.split(given.members, given.offsets[1:-1])]


def test_choosing_turning_and_uniting():
    faces = Lists.joined([lists([0, 1, 2], [2, 1, 3, 4]), lists([7, 6, 5])])
    assert rows_of(faces[np.array([2, 0])]) == [[7, 6, 5], [0, 1, 2]]
    assert rows_of(faces.turned(np.array([False, True, False]))) == [[0, 1, 2], [4, 3, 1, 2], [7, 6, 5]]
    assert rows_of(faces.united(np.array([2, 1]))) == [[0, 1, 2, 3, 4], [5, 6, 7]]


def test_rings_run_as_their_first_edges():
    edges = np.array([[1, 0], [1, 2], [0, 2], [4, 5], [6, 7], [6, 5], [7, 4]])
    assert rings(edges, np.array([3, 4])).tolist() == [1, 0, 2, 4, 5, 6, 7]


@pytest.mark.parametrize("edges", [[0, 1, 1, 2, 2, 3], [0, 1, 1, 2, 2, 0, 3, 4, 4, 5, 5, 3]])
def test_an_open_chain_and_two_loops_are_no_ring(edges):
    assert rings(np.reshape(edges, (-1, 2)), np.array([len(edges) // 2])) is None
