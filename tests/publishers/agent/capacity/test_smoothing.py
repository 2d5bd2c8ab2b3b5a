import random
from itertools import groupby

from publishers.agent.capacity.limits import Bounds, Limit
from publishers.agent.capacity.load import Free
from publishers.agent.capacity.smoothing import READINGS_PER_INTERVAL, Smoother

GIB = 1 << 30
NODE = Bounds(frozenset(range(8)), (Limit(8, 64 * GIB),))


def smoothed(readings):
    smoother = Smoother("node1")
    return [capacity for free in readings if (capacity := smoother.add(free, NODE))]


def cores(*readings):
    return [each.cores for each in smoothed(Free(reading, 60 * GIB) for reading in readings)]


def changes(values):
    return [value for value, _ in groupby(values)]


def test_a_step_down_or_up_shows_within_one_interval():
    # The reading in which the step falls is a mixture, and one reading's time is left for delivery.
    rest = READINGS_PER_INTERVAL - 2
    assert cores(*[8] * 8, 6, *[4] * rest)[-1] == 4
    assert cores(*[4] * 8, 6, *[8] * rest)[-1] == 8


def test_a_short_spike_changes_nothing():
    assert changes(cores(*[8] * 8, 0, 0, 0, *[8] * 8)) == [8]


def test_noise_around_a_boundary_does_not_flap():
    noise = random.Random(1)
    readings = [Free(noise.gauss(5.5, 0.15), noise.gauss(40, 0.4) * GIB) for _ in range(2000)]
    assert len(changes(smoothed(readings))) <= 2


def test_load_that_comes_and_goes_keeps_capacity_down():
    assert changes(cores(*[8] * 8, *([2] * 4 + [8] * 4) * 20)) == [8, 2]


def test_memory_that_creeps_is_reported_in_steps():
    reported = changes(each.memory for each in smoothed(Free(8, (60 - step / 100) * GIB) for step in range(1000)))
    assert 6 <= len(reported) <= 9
    assert 50 * GIB <= reported[-1] < 51.4 * GIB


def test_a_lowered_limit_counts_at_once():
    smoother = Smoother("node1")
    for _ in range(8):
        smoother.add(Free(8, 60 * GIB), NODE)
    capacity = smoother.add(Free(2, GIB), Bounds(NODE.cpus, (Limit(2, GIB),)))
    assert (capacity.cores, capacity.memory, capacity.total_cores) == (2, GIB, 2)
