"""What `fluid.dygraph` does. Each scenario also runs on Paddle 1.8.5, which recorded its result."""

import functools

import numpy as np
from paddle import fluid
from paddle.fluid import dygraph, layers

SCENARIOS = {}
ATTR = fluid.ParamAttr()


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def real(*shape, low=-1):
    x = dygraph.to_variable(np.random.uniform(low, 1, shape).astype("float32"))
    x.stop_gradient = False
    return x


def ids(count, *shape):
    return dygraph.to_variable(np.random.randint(0, count, shape).astype("int64"))


def filled(layer):
    for value in layer.state_dict().values():
        value.set_value(np.random.uniform(0.1, 1, value.shape).astype("float32"))
    return layer


def through(make, *inputs):
    """A layer's names, results and gradients, then its state, and its result after `eval`."""
    layer, given = filled(make()), [draw() for draw in inputs]
    results = layer(*given)
    first = results[0] if isinstance(results, tuple) else results
    weights = dygraph.to_variable(np.random.randn(*first.shape).astype("float32"))
    layers.reduce_sum(first * weights).backward()
    trained = [x for x in [*given, *layer.parameters()] if not x.stop_gradient]
    layer.eval()
    return {
        "names": {key: value.name for key, value in layer.state_dict().items()},
        "results": results,
        "gradients": [x.gradient() for x in trained],
        "state": dict(layer.state_dict()),
        "eval": layer(*given),
    }


def r(*shape, **options):
    return functools.partial(real, *shape, **options)


def fixed(*shape, low=0.1):
    return lambda: dygraph.to_variable(np.random.uniform(low, 0.9, shape).astype("float32"))


def layer(label, name, *inputs, **options):
    args = options.pop("args", ())
    make = functools.partial(getattr(dygraph, name), *args, **options)
    SCENARIOS[f"{name}-{label}"] = functools.partial(through, make, *inputs)


IMAGE, CLIP = r(2, 4, 5, 5), r(1, 2, 3, 4, 4)
layer("plain", "Conv2D", IMAGE, args=(4, 2, 3), padding=1, act="relu")
layer("groups", "Conv2D", IMAGE, args=(4, 4, [1, 3]), stride=2, groups=2, bias_attr=False)
layer("plain", "Conv3D", CLIP, args=(2, 3, 2), dilation=[1, 2, 1])
layer("plain", "Conv2DTranspose", IMAGE, args=(4, 2, 3), stride=2, padding=1, act="tanh")
layer("size", "Conv2DTranspose", IMAGE, args=(4, 2, 3), stride=2, output_size=12, groups=2)
layer("bias", "Conv3DTranspose", CLIP, args=(2, 2, 2), bias_attr=ATTR)
layer("idle-bias", "Conv3DTranspose", CLIP, args=(2, 2, 2))
layer("max", "Pool2D", IMAGE, args=(2,), pool_stride=2, ceil_mode=True)
layer("avg", "Pool2D", IMAGE, args=(3, "avg"), pool_padding=1, exclusive=False)
layer("global", "Pool2D", IMAGE, pool_type="avg", global_pooling=True)
layer("plain", "Linear", r(2, 3, 4), args=(4, 5), act="softmax")
layer("plain", "BatchNorm", IMAGE, args=(4,), act="relu", momentum=0.7)
layer("is_test", "BatchNorm", r(5, 4), args=(4,), is_test=True)
layer("global", "BatchNorm", IMAGE, args=(4,), use_global_stats=True, param_attr=ATTR)
layer("last", "BatchNorm", IMAGE, args=(5,), data_layout="NHWC", trainable_statistics=True)
layer("plain", "LayerNorm", r(2, 3, 4), args=([3, 4],), act="tanh")
layer("bare", "LayerNorm", r(2, 3, 4), args=(4,), shift=False)
layer("plain", "GroupNorm", IMAGE, args=(4, 2), param_attr=ATTR, bias_attr=ATTR)
layer("bare", "GroupNorm", fixed(2, 4, 3, 3), args=(4, 2))
layer("plain", "InstanceNorm", IMAGE, args=(4,))
layer("plain", "SpectralNorm", fixed(3, 4, 2), args=([3, 4, 2],), dim=1, power_iters=2)
layer("padding", "Embedding", lambda: ids(4, 3, 3), args=([4, 2],), padding_idx=-1)
layer("none", "Dropout", r(2, 3), args=(0.0,))
layer("all", "PRelu", IMAGE, args=("all",))
layer("channel", "PRelu", IMAGE, args=("channel", 4))
layer("element", "PRelu", IMAGE, args=("element",), input_shape=[2, 4, 5, 5])
layer("plain", "BilinearTensorProduct", r(2, 3), r(2, 4), args=(3, 4, 2), act="sigmoid")
layer("plain", "GRUUnit", r(2, 9), r(2, 3), args=(9,))
layer("relu", "GRUUnit", r(2, 9), r(2, 3), args=(9,), activation="relu")
for way in ("mean", "sum", "none"):
    layer(way, "MSELoss", r(2, 3), fixed(2, 3), reduction=way)
    layer(way, "L1Loss", r(2, 3), fixed(2, 3), reduction=way)
    layer(way, "BCELoss", r(2, 3, low=0.1), fixed(2, 3), reduction=way)
    layer(way, "NLLLoss", r(4, 3, 2), lambda: ids(3, 4, 2), reduction=way, ignore_index=1)


@scenario
def nce_with_one_class_to_draw():
    make = functools.partial(
        dygraph.NCE, 3, 4, bias_attr=ATTR, sampler="custom_dist", custom_dist=[1.0, 0.0, 0.0]
    )
    found = through(make, r(2, 4), lambda: ids(1, 2, 1))
    return found["results"], found["gradients"]


class MyTCPNet(dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.body = dygraph.Sequential(
            ("first", dygraph.Linear(3, 3)), ("next", dygraph.Linear(3, 3))
        )
        self.heads = dygraph.LayerList([dygraph.Linear(3, 2, bias_attr=False)])
        self.heads.insert(0, dygraph.BatchNorm(3))
        self.gains = dygraph.ParameterList([self.create_parameter([2]) for _ in range(2)])
        self.offset = self.create_parameter([2], is_bias=True)

    def forward(self, x):
        x = self.body(x)
        for head in self.heads:
            x = head(x)
        return x * self.gains[0] + self.gains[1] + self.offset


@scenario
def containers_and_names():
    net = MyTCPNet()
    named = [(key, value.name) for key, value in net.named_parameters()]
    inner = [(key, value.full_name()) for key, value in net.named_sublayers()]
    return net.full_name(), named, inner, list(net.state_dict()), filled(net)(real(4, 3))


@scenario
def hooks():
    net, x = filled(dygraph.Linear(2, 2)), real(1, 2)
    before = net.register_forward_pre_hook(lambda layer, inputs: inputs[0] * 2)
    net.register_forward_post_hook(lambda layer, inputs, output: output + inputs[0])
    both = net(x)
    before.remove()
    return both, net(x)


@scenario
def gradients_are_replaced_and_inner_ones_are_kept():
    x = real(3)
    inner = x * x
    layers.reduce_sum(inner * 3).backward()
    first = x.gradient()
    layers.exp(x).backward()
    second = x.gradient()
    x.clear_gradient()
    return inner.gradient(), first, second, x.gradient()


@scenario
def stopped_gradients():
    x = real(3)
    stopped = x * 2
    stopped.stop_gradient = True
    with dygraph.no_grad():
        quiet = x * 3
    layers.reduce_sum(x * stopped * quiet * x.detach()).backward()
    return x.gradient(), quiet.stop_gradient, stopped.gradient()


@scenario
def second_derivative():
    x = real(3)
    (slope,) = dygraph.grad([x * x * x], [x], create_graph=True)
    slope.backward()
    return slope, x.gradient()


@scenario
def subscripts():
    x = real(3, 4, 2)
    parts = [x[1], x[-1, 1:3], x[:, 2, 0], x[0, 0, 0], x[:, ::2], x[::-1]]
    layers.reduce_sum(parts[1] * parts[1]).backward()
    return parts, x.gradient()


@scenario
def bare_dropout_follows_eval():
    dygraph.Layer().eval()
    return layers.dropout(real(2, 4), 0.25)


def trained(make, sparse=False):
    """Four steps. The spare layer has a gradient in the first only, and its zeros still count."""
    half = fluid.ParamAttr(learning_rate=0.5, regularizer=fluid.regularizer.L1Decay(0.1))
    table, spare = dygraph.Embedding([5, 3], is_sparse=sparse), dygraph.Linear(3, 3)
    net = filled(dygraph.LayerList([table, spare, dygraph.Linear(3, 2, bias_attr=half)]))
    optimizer, rates = make(parameter_list=net.parameters()), []
    for step in range(4):
        rows = table(ids(5, 4))
        loss = layers.reduce_mean(layers.square(net[2](rows if step else spare(rows))))
        loss.backward()
        optimizer.minimize(loss)
        rates.append(float(optimizer.current_step_lr()))
        net.clear_gradients()
    return dict(net.state_dict()), sorted(optimizer.state_dict()), rates


def optimizer(label, name, *args, sparse=False, **options):
    make = functools.partial(getattr(fluid.optimizer, name), *args, **options)
    SCENARIOS[f"{name}-{label}"] = functools.partial(trained, make, sparse)


DECAY = fluid.regularizer.L2Decay(0.05)
optimizer("decay", "SGD", 0.1, regularization=DECAY)
optimizer("sparse", "SGD", 0.1, sparse=True)
optimizer("by-value", "SGD", 0.1, grad_clip=fluid.clip.GradientClipByValue(0.2))
# Paddle makes NaN of the spare layer's zeros, so those are left out.
BY_NORM = fluid.clip.GradientClipByNorm(0.5, lambda p: not p.name.startswith("linear_0"))
optimizer("by-norm", "SGD", 0.1, grad_clip=BY_NORM)
optimizer("nesterov", "Momentum", 0.1, 0.9, use_nesterov=True, regularization=DECAY)
optimizer(
    "clip", "Adam", 0.1, regularization=DECAY, grad_clip=fluid.clip.GradientClipByGlobalNorm(1)
)
for kind in ("Adam", "Adagrad", "Adamax", "Adadelta", "DecayedAdagrad", "RMSProp", "Ftrl"):
    optimizer("plain", kind, 0.1)
optimizer("plain", "LambOptimizer", 0.1)
optimizer("plain", "LarsMomentum", 0.1, 0.9)


@scenario
def scheduled_sgd():
    rate = layers.piecewise_decay([1, 3], [0.1, 0.05, 0.01])
    return trained(functools.partial(fluid.optimizer.SGD, rate))


def rates(make):
    schedule = make()
    found = []
    for step in range(9):
        found.append(schedule())
        if isinstance(schedule, dygraph.ReduceLROnPlateau):
            schedule.step(dygraph.to_variable(np.array([max(3 - step, 1)], "float32")))
        elif hasattr(schedule, "epoch"):
            schedule.epoch()
    return found, sorted(schedule.state_dict())


for label, make in {
    "PiecewiseDecay": lambda: dygraph.PiecewiseDecay([3, 6], [1.0, 0.5, 0.1], 1, 2),
    "NaturalExpDecay": lambda: dygraph.NaturalExpDecay(0.1, 3, 0.5),
    "ExponentialDecay": lambda: dygraph.ExponentialDecay(0.1, 3, 0.5, True),
    "InverseTimeDecay": lambda: dygraph.InverseTimeDecay(0.1, 3, 0.5),
    "PolynomialDecay": lambda: dygraph.PolynomialDecay(0.1, 5, 0.01, 2.0),
    "PolynomialDecay-cycle": lambda: dygraph.PolynomialDecay(0.1, 3, cycle=True),
    "CosineDecay": lambda: dygraph.CosineDecay(0.1, 2, 5),
    "NoamDecay": lambda: dygraph.NoamDecay(16, 4, learning_rate=2.0),
    "LinearLrWarmup": lambda: dygraph.LinearLrWarmup(dygraph.CosineDecay(0.1, 1, 9), 4, 0.0, 0.08),
    "StepDecay": lambda: dygraph.StepDecay(0.5, 3),
    "MultiStepDecay": lambda: dygraph.MultiStepDecay(0.5, [2, 5]),
    "LambdaDecay": lambda: dygraph.LambdaDecay(0.5, lambda epoch: 0.9**epoch),
    "ReduceLROnPlateau": lambda: dygraph.ReduceLROnPlateau(
        1.0, patience=1, cooldown=1, min_lr=0.05
    ),
    "noam_decay": lambda: layers.noam_decay(16, 4),
    "polynomial_decay": lambda: layers.polynomial_decay(0.1, 5),
}.items():
    SCENARIOS[label] = functools.partial(rates, make)


@scenario
def traced_layer():
    net, x = filled(MyTCPNet()), real(4, 3)
    net.eval()
    result, traced = dygraph.TracedLayer.trace(net, [x])
    return result, traced([real(2, 3)])
