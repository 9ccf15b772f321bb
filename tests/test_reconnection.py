import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tubemllm.topology import count_components, reconnect
from tubemllm.topology.reconnection import Limits


def vessel(gap_probability, gap=slice(100, 108)):
    probability = np.zeros((40, 220), np.float32)
    probability[18:22] = 0.9
    probability[18:22, gap] = gap_probability
    return probability


def test_a_faint_stretch_is_bridged_and_reported():
    result = reconnect(vessel(0.3))
    assert count_components(result.mask) == 1
    (bridge,) = result.bridges
    assert sorted(bridge[:, 1]) == list(range(99, 109))


def test_an_occlusion_stays_open_and_the_vessel_beyond_it_is_kept():
    probability = vessel(0.001)
    result = reconnect(probability)
    assert np.array_equal(result.mask, probability > 0.5)
    assert not result.bridges


def test_a_bridge_has_a_longest_length():
    assert not reconnect(vessel(0.45, slice(80, 130))).bridges


def test_a_bridge_follows_the_likely_route_not_the_straight_one():
    probability = vessel(0.02)
    probability[14, 99:109] = probability[14:18, 99] = probability[14:18, 108] = 0.45
    (bridge,) = reconnect(probability).bridges
    assert bridge[:, 0].min() == 14


def test_a_speck_is_dropped_and_reported():
    probability = vessel(0.9)
    probability[3:5, 50:53] = 0.9
    result = reconnect(probability)
    assert result.dropped.sum() == 6
    assert np.array_equal(result.mask, vessel(0.9) > 0.5)


def test_empty_and_full_maps_stay_as_they_are():
    for level in (0, 1):
        assert (reconnect(np.full((30, 30), level, np.float32)).mask == level).all()


@given(st.integers(0, 10_000))
def test_every_change_is_accounted_for(seed):
    noise = np.random.default_rng(seed).standard_normal((64, 64))
    probability = 1 / (1 + np.exp(2 - 14 * cv2.GaussianBlur(noise, (0, 0), 1.5)))
    limits = Limits(smallest_kept=40)

    result = reconnect(probability, 0.5, limits)

    expected = (probability > 0.5) & ~result.dropped
    for bridge in result.bridges:
        assert np.abs(np.diff(bridge, axis=0)).max() == 1
        assert len(bridge) <= limits.longest_bridge
        assert (probability[tuple(bridge[[0, -1]].T)] > 0.5).all()
        expected[tuple(bridge.T)] = True
    assert np.array_equal(result.mask, expected)
    assert count_components(result.mask) <= count_components(probability > 0.5)
