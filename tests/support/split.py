"""The answer that most workloads share: three methods that take 70, 20 and 10 percent."""

import pytest

SPLIT = {"seventy": 70, "twenty": 20, "ten": 10}


def assert_split(percent_of, points):
    """`percent_of` gives what was measured for each name in SPLIT."""
    measured = {name: percent_of(name) for name in SPLIT}
    assert measured == pytest.approx(SPLIT, abs=points), measured
