import paddle
import pytest


@pytest.fixture
def fluid_mode():
    with paddle.fluid.dygraph.guard():
        yield


@pytest.fixture
def paddle2_mode(fluid_mode):
    paddle.disable_static()
