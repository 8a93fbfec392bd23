"""The garbage collector is left as the user had it."""

import gc

import pytest

from refluid import fluid
from refluid.errors import RefluidError


@pytest.mark.parametrize("enabled", [True, False])
def test_planning_leaves_the_collector_as_it_was_even_if_it_fails(exe, enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        loss = fluid.layers.mean(fluid.layers.fc(fluid.data("x", [None, 2]), 1))
        fluid.optimizer.SGD(0.1).minimize(loss)
        with pytest.raises(RefluidError):
            exe.run(fetch_list=["absent"])
        assert gc.isenabled() is enabled
    finally:
        gc.enable()
