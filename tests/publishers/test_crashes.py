import pytest

from tests.publishers.crashes import through_kills


@pytest.mark.slow
def test_the_history_and_its_sums_equal_the_log_after_fifty_kills(site, tmp_path):
    outcome = through_kills(site, tmp_path, 50)
    assert (outcome.lost, outcome.doubled, outcome.missing_from_sums) == (0, 0, 0)
    assert outcome.rotations > 5
