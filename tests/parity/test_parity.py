import pytest

from parity import store
from parity.compare import assert_matches

CASES = store.all_cases()


@pytest.mark.parametrize("name", CASES)
def test_layer_matches_fluid(name):
    assert_matches(CASES[name].run(), store.recording(name), CASES[name])
