"""Activations, arithmetic, reductions, products, and Python's operators."""

import operator

import numpy as np

from parity import reasons
from parity.case import Case, fluid, given, integers, normal, op, ragged, uniform

layers = fluid.layers
X = normal(3, 4).batched()
CUBE = normal(2, 3, 4)
POSITIVE = uniform(3, 4).batched()
WIDE = uniform(4, 6, low=-8, high=8)
EDGES = given([[-3, -2.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 3, 6, 24]])
TIES = given([[1, 3, 3], [2, 2, 0]])
ROWS = ragged([2, 0, 1], width=4)
FLAGS = integers(3, 4, high=2, dtype="bool")
SIGNED, DIVISORS = given([7, -7, 7, -7, 6], "int64"), given([2, 2, -2, -2, 3], "int64")

CASES = {}

for name in ["acos", "asin", "log", "log1p", "reciprocal", "rsqrt", "sqrt"]:
    CASES[name] = Case(name, x=POSITIVE)
for name in [
    "abs",
    "atan",
    "brelu",
    "ceil",
    "cos",
    "elu",
    "erf",
    "exp",
    "floor",
    "gelu",
    "hard_shrink",
    "hard_sigmoid",
    "hard_swish",
    "leaky_relu",
    "logsigmoid",
    "mish",
    "relu",
    "relu6",
    "round",
    "selu",
    "sigmoid",
    "sign",
    "sin",
    "soft_relu",
    "softplus",
    "softshrink",
    "softsign",
    "square",
    "stanh",
    "swish",
    "tanh",
    "tanh_shrink",
    "thresholded_relu",
]:
    CASES[name] = Case(name, x=WIDE)
for name in [
    "abs",
    "brelu",
    "hard_shrink",
    "hard_sigmoid",
    "leaky_relu",
    "relu",
    "relu6",
    "softshrink",
    "thresholded_relu",
]:
    CASES[name + "-edges"] = Case(name, x=EDGES)
for name, options in {
    "brelu": {"t_min": -1.0, "t_max": 2.0},
    "elu": {"alpha": 0.3},
    "gelu": {"approximate": True},
    "hard_shrink": {"threshold": 2.0},
    "hard_sigmoid": {"slope": 0.1, "offset": 0.4},
    "hard_swish": {"threshold": 5.0, "scale": 4.0, "offset": 2.0},
    "leaky_relu": {"alpha": 0.3},
    "mish": {"threshold": 3.0},
    "relu6": {"threshold": 2.0},
    "selu": {"scale": 2.0, "alpha": 0.5},
    "soft_relu": {"threshold": 3.0},
    "softshrink": {"alpha": 2.0},
    "stanh": {"scale_a": 0.2, "scale_b": 3.0},
    "thresholded_relu": {"threshold": 3.0},
}.items():
    CASES[name + "-options"] = Case(name, x=WIDE, **options)
for name in "hard_swish", "mish", "soft_relu":  # Fluid's gradients of these are not the true ones.
    CASES[name + "-options"].but(grad=False)

for name in ["add", "sub", "mul", "div", "max", "min", "pow"]:
    layer = "elementwise_" + name
    CASES[layer] = Case(layer, x=POSITIVE, y=POSITIVE)
    CASES[layer + "-axis"] = Case(layer, x=uniform(2, 3, 4), y=uniform(3), axis=1, act="tanh")
for name in ["div", "floordiv", "max"]:
    CASES[f"elementwise_{name}-signs"] = Case("elementwise_" + name, x=SIGNED, y=DIVISORS)
CASES["elementwise_mod"] = Case("elementwise_mod", x=integers(5, high=20), y=integers(5, low=1))
for name in [
    "equal",
    "not_equal",
    "less_than",
    "less_equal",
    "greater_than",
    "greater_equal",
    "elementwise_equal",
]:
    CASES[name] = Case(name, x=TIES, y=given([1, 2, 3]))
for name in ["logical_and", "logical_or", "logical_xor"]:
    CASES[name] = Case(name, x=FLAGS, y=FLAGS)

for name in ["sum", "mean", "max", "min", "prod"]:
    layer = "reduce_" + name
    CASES[layer] = Case(layer, input=CUBE)
    CASES[layer + "-axes"] = Case(layer, input=CUBE.batched(), dim=[0, -1])
    CASES[layer + "-keep"] = Case(layer, input=CUBE, dim=1, keep_dim=True)
for name in "reduce_all", "reduce_any":
    CASES[name] = Case(name, input=FLAGS, dim=0)
for name in "has_inf", "has_nan", "isfinite":
    CASES[name] = Case(
        lambda x, y, f=name: [getattr(layers, f)(v) for v in (x, y)],
        x=X,
        y=given([1, np.nan if name == "has_nan" else np.inf]),
    ).but(grad=False)

for name in ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]:
    apply = getattr(operator, name)
    CASES["python-" + name] = Case(
        lambda x, y, f=apply: [f(x, y), f(x, 2), f(x, 0.5), f(3, x)], x=POSITIVE, y=POSITIVE
    )

for name, (left, right, options) in {
    "": ((3, 4), (4, 2), {}),
    "-transposed": ((4, 3), (2, 4), {"transpose_x": True, "transpose_y": True, "alpha": 0.5}),
    "-batches": ((2, 2, 3, 4), (2, 2, 5, 4), {"transpose_y": True}),
    "-shared": ((2, 3, 4), (4, 5), {}),
    "-shared-left": ((3, 4), (2, 4, 5), {}),
    "-vector": ((2, 3, 4), (4,), {}),
    "-vector-left": ((4,), (4, 3), {}),
    "-vectors": ((4,), (4,), {}),
    "-outer": ((3,), (4,), {"transpose_x": True, "transpose_y": True}),
}.items():
    CASES["matmul" + name] = Case("matmul", x=normal(*left), y=normal(*right), **options)


def distribution(kind, *methods):
    def build(first, second, value=None):
        one, other = getattr(layers, kind)(*first), getattr(layers, kind)(*second)
        arguments = {"entropy": (), "log_prob": (value,), "kl_divergence": (other,)}
        return [getattr(one, method)(*arguments[method]) for method in methods]

    return build


CASES.update(
    {
        "relu-lod": Case("relu", x=ROWS),
        "pow": Case("pow", x=POSITIVE, factor=2.5),
        "pow-tensor": Case("pow", x=POSITIVE, factor=given([3]).but(grad=False)),
        "softmax": Case("softmax", input=ROWS),
        "softmax-axis": Case("softmax", input=CUBE, axis=1),
        "log_softmax": Case("log_softmax", input=CUBE, axis=1, dtype="float64").but(
            names=reasons.OTHER_STEPS
        ),
        "scale": Case("scale", x=ROWS, scale=2.0, bias=1.0, act="relu"),
        "scale-bias-first": Case("scale", x=X, scale=2.0, bias=1.0, bias_after_scale=False),
        "scale-tensor": Case("scale", x=X, scale=given([3]).but(grad=False)),
        "scale-integers": Case("scale", x=SIGNED, scale=2.0, bias=3.0),
        "increment": Case("increment", x=given([3], "int64"), value=2, in_place=False),
        "clip": Case("clip", x=EDGES, min=-1.0, max=1.5),
        "clamp": Case("clamp", input=X, min=0.1),
        "clamp-tensors": Case(
            "clamp", input=X, min=given([-0.5]).but(grad=False), max=given([0.5]).but(grad=False)
        ),
        "clip_by_norm": Case("clip_by_norm", x=X, max_norm=1.0).but(grad=False),
        "clip_by_norm-within": Case("clip_by_norm", x=X, max_norm=100.0).but(grad=False),
        "squared_l2_norm": Case(op("squared_l2_norm"), X=X),
        "l1_norm": Case(op("l1_norm"), X=X),
        "minus": Case(op("minus"), X=X, Y=X),
        "equal_reduce": Case(op("equal_reduce", {"Out": "bool"}), X=TIES, Y=TIES),
        "elementwise_add-trailing-ones": Case("elementwise_add", x=CUBE, y=normal(3, 1), axis=1),
        "elementwise_add-both-ways": Case("elementwise_add", x=normal(2, 1, 4), y=normal(1, 3, 1)),
        "elementwise_sub-longer-y": Case("elementwise_sub", x=normal(3), y=CUBE, axis=1),
        "elementwise_mul-lod": Case("elementwise_mul", x=ROWS, y=normal(3), axis=0),
        "elementwise_max-ties": Case("elementwise_max", x=TIES, y=given([1, 2, 3])),
        "elementwise_min-ties": Case("elementwise_min", x=TIES, y=given([1, 2, 3])),
        "elementwise_mod-floats": Case(
            "elementwise_mod", x=WIDE, y=given([2, -2, 3, -3, 1, 5])
        ).but(grad=False),
        "equal-nearly": Case("equal", x=given([0, 0]), y=given([1e-9, 1e-7])),
        "logical_not": Case("logical_not", x=FLAGS),
        "reduce_max-ties": Case("reduce_max", input=TIES, dim=1),
        "reduce_sum-lod": Case("reduce_sum", input=ROWS, dim=1),
        "reduce_sum-lod-rows": Case("reduce_sum", input=ragged([1, 2], width=4), dim=0),
        "reduce_sum-lod-square": Case("reduce_sum", input=ragged([1, 2], width=3), dim=-2),
        "reduce_max-lod-one-row": Case("reduce_max", input=ragged([1], width=3)),
        "reduce_sum-int32": Case("reduce_sum", input=integers(2, 3, dtype="int32"), keep_dim=True),
        "reduce_mean-integers": Case("reduce_mean", input=integers(4, 3, low=-9), dim=1),
        "mean": Case("mean", x=ROWS),
        "sum": Case("sum", x=[ROWS, ROWS, ROWS]),
        "sums": Case("sums", input=[X]),
        "cumsum": Case("cumsum", x=ROWS),
        "cumsum-options": Case("cumsum", x=CUBE, axis=1, exclusive=True, reverse=True),
        "logsumexp": Case("logsumexp", x=CUBE).but(names=reasons.OTHER_STEPS),
        "logsumexp-axis": Case("logsumexp", x=CUBE, dim=1, keepdim=True).but(
            names=reasons.OTHER_STEPS
        ),
        "dist": Case("dist", x=CUBE, y=normal(3, 1), p=3),
        "allclose": Case(lambda x: [layers.allclose(x, x + 0.1, atol=t) for t in (0.01, 0.2)], x=X),
        "matmul-lod": Case("matmul", x=ROWS, y=normal(4, 2)),
        "mul": Case("mul", x=CUBE, y=normal(2, 2, 3), x_num_col_dims=2, y_num_col_dims=2),
        "bmm": Case("bmm", x=CUBE, y=normal(2, 4, 2)),
        "dot": Case("dot", x=X, y=X),
        "addmm": Case(
            "addmm", input=normal(3, 1), x=normal(3, 4), y=normal(4, 2), alpha=0.5, beta=2.0
        ),
        "addcmul": Case("addcmul", input=X, tensor1=X, tensor2=normal(4), value=0.5),
        "kron": Case("kron", x=normal(2, 3), y=normal(2, 1, 2)),
        "cross": Case("cross", input=normal(2, 3, 3), other=normal(2, 3, 3)),
        "cross-dim": Case("cross", input=normal(2, 3, 3), other=normal(2, 3, 3), dim=2),
        "trace": Case("trace", input=CUBE, offset=1, dim1=1, dim2=2),
        "trace-matrix": Case("trace", input=normal(3, 3)),
        "python-integers": Case(
            lambda x, y: [x / y, x // y, (x * x) % (y * y), x / 2, x + 1, 2 - x, -x],
            x=SIGNED,
            y=DIVISORS,
        ),
        "python-mixed-types": Case(
            lambda x, y: [x + y, y * layers.floor(x), x.astype("float64")], x=WIDE, y=integers(6)
        ).but(grad=False),
        "python-lod": Case(lambda x: [1 - x, x * x, x > 0], x=ROWS),
        "Normal": Case(
            distribution("Normal", "entropy", "log_prob", "kl_divergence"),
            first=[X, POSITIVE],
            second=[X, POSITIVE],
            value=X,
        ).but(names=reasons.OTHER_STEPS),
        "Normal-lists": Case(
            distribution("Normal", "entropy", "log_prob", "kl_divergence"),
            first=[0.5, [1.0, 2.0]],
            second=[1.0, 3.0],
            value=normal(2),
        ).but(names=reasons.OTHER_STEPS),
        "Uniform": Case(
            distribution("Uniform", "entropy", "log_prob"),
            first=[0.0, [1.0, 2.0]],
            second=[0.0, 1.0],
            value=given([0.5, 3]),
        ).but(names=reasons.OTHER_STEPS, grad=False),
        "Categorical": Case(
            distribution("Categorical", "entropy", "kl_divergence"), first=[X], second=[X]
        ).but(names=reasons.OTHER_STEPS),
        "MultivariateNormalDiag": Case(
            distribution("MultivariateNormalDiag", "entropy", "kl_divergence"),
            first=[normal(2), given([[0.4, 0], [0, 2]])],
            second=[normal(2), given([[3, 0], [0, 0.5]])],
        ).but(names=reasons.OTHER_STEPS, grad=False),
    }
)
