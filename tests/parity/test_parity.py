import pytest

from parity import reasons, store
from parity.compare import assert_matches

CASES = store.all_cases()


def test_a_row_that_leaves_a_part_out_says_why():
    known = [True, *(text for name, text in vars(reasons).items() if name.isupper())]
    parts = "names", "shapes", "lods"
    assert not [
        name for name, case in CASES.items() for p in parts if getattr(case, p) not in known
    ]


@pytest.mark.parametrize("name", CASES)
def test_layer_matches_fluid(name):
    assert_matches(CASES[name].run(), store.recording(name), CASES[name])
