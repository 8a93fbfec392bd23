import numpy as np


def assert_same_arrays(actual, expected, tolerance, what):
    assert sorted(actual) == sorted(expected), what
    for name, wanted in expected.items():
        got = actual[name]
        if not (got.size or wanted.size):
            continue  # Paddle 1.8 gives every empty result as float64 of shape (0,).
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), f"{what} {name}"
        np.testing.assert_allclose(got, wanted, tolerance, tolerance / 10, err_msg=f"{what} {name}")


def assert_matches(actual, expected, case):
    for part in ["parameters", *filter(case.compares, ["lods", "names", "shapes"])]:
        assert actual[part] == expected[part], part
    for part in ("outputs", "state"):
        assert_same_arrays(actual[part], expected[part], case.tolerance, part)
    # Where Fluid declares no gradient, refluid may give one of zeros.
    gradients = {
        n: g for n, g in actual["gradients"].items() if n in expected["gradients"] or g.any()
    }
    assert_same_arrays(gradients, expected["gradients"], case.tolerance, "gradients")
