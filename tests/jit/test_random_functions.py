"""Converted random functions do what imperative mode does, on inputs that take any path."""

import os
import runpy

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from .programs import random_function

pytestmark = pytest.mark.usefixtures("paddle2_mode")

SEEDS = range(*map(int, os.environ.get("REFLUID_JIT_SEEDS", "0:24").split(":")))
SPECS = [InputSpec([None, 3], "float64"), InputSpec([3], "float64")]


def outcome(function, arrays, weights):
    inputs = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    results = function(*inputs)
    loss = (paddle.stack(results) * paddle.to_tensor(weights)).sum() + 0 * sum(
        map(paddle.sum, inputs)
    )
    return [value.numpy() for value in (*results, *paddle.grad(loss, inputs))]


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_gradients_are_those_of_imperative_mode(seed, tmp_path):
    text, path = random_function(seed), tmp_path / "random_function.py"
    path.write_text(text)
    function, random = runpy.run_path(str(path))["f"], np.random.default_rng(seed)
    static = paddle.jit.to_static(function, SPECS)
    paddle.jit.save(static, tmp_path / "model")
    loaded = paddle.jit.load(tmp_path / "model")
    for rows in (2, 1, 3, 4, 2, 3):
        arrays = random.normal(size=(rows, 3)), random.uniform(-1, 1, size=3)
        weights = random.normal(size=(2, 3))
        expected = outcome(function, arrays, weights)
        for form in (static, loaded):
            for actual, wanted in zip(outcome(form, arrays, weights), expected, strict=True):
                # A saved model keeps its constants as float32.
                np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4, err_msg=text)
    assert static.get_traced_count() == 1
