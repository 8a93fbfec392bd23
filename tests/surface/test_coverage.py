"""Nothing is offered without a test, and the page that lists it all is current."""

import inspect
import itertools

import pytest

from refluid import fluid
from surface import compatibility, public, tested


def untested_names():
    used = tested.tested_objects()
    return [
        f"{path}.{name}"
        for path in itertools.chain(*public.APIS.values())
        for name, value in public.offered(path).items()
        if id(inspect.unwrap(value)) not in used
    ]


# One test, so that workers running side by side do not each read the whole suite.
def test_every_public_name_and_operator_has_a_test():
    lacking = [*untested_names(), *sorted(public.operators().keys() - tested.tested_operators())]
    assert not lacking, "no test uses " + " ".join(lacking)


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("fluid.layers.sum(x)", True),
        ("L = fluid.layers\nL.sum(x)", True),
        ("from paddle.fluid.layers import sum as add\nadd(x)", True),
        ("[getattr(fluid.layers, name)(x) for name in 'mean sum'.split()]", True),
        ("np.sum(x), sum(x), 'sum'", False),
        ("from paddle.fluid.layers import sum", False),
        ("assert fluid.layers.sum is fluid.layers.nn.sum", False),
    ],
)
def test_a_name_counts_only_where_it_is_used(source, counts):
    assert any(value is fluid.layers.sum for value in tested.read(source)[0]) == counts


def test_the_compatibility_page_is_current():
    is_current = compatibility.PAGE.read_text("utf-8") == compatibility.page()
    assert is_current, "run: python tests/surface/compatibility.py"
