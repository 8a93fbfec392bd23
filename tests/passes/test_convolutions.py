import numpy as np
import pytest

from refluid import fluid, plain
from refluid.passes import optimize_for_run
from refluid.runtime import selection

layers = fluid.layers


@pytest.mark.parametrize(("fetch_inner", "types"), [(False, []), (True, ["fused_pointwise"])])
def test_a_shortcut_and_a_relu_join_a_convolution_that_nothing_else_reads(fetch_inner, types, exe):
    x = fluid.data("x", [None, 4, 5, 5])
    inner = layers.conv2d(x, 4, 3, padding=1, bias_attr=False)
    fetches = [layers.relu(x + inner).name, inner.name][: 1 + fetch_inner]
    main, feed = fluid.default_main_program(), {"x": np.random.randn(2, 4, 5, 5).astype("f")}
    planned = selection.select(main, feed, fetches)
    optimize_for_run(planned, feed, fetches)
    assert [op.type for op in planned.global_block().ops] == ["fused_conv2d_act", *types]
    exe.run(fluid.default_startup_program())
    fused = exe.run(main.clone(), feed, fetches)
    with plain():
        np.testing.assert_allclose(fused, exe.run(main, feed, fetches), atol=1e-6)
