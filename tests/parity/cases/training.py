from parity.case import Case, fluid, normal

optimizers, regularizer, layers = fluid.optimizer, fluid.regularizer, fluid.layers


def _loss(x, **attr):
    hidden = layers.fc(x, 3, act="tanh", param_attr=fluid.ParamAttr(**attr))
    out = layers.fc(hidden, 2)
    return layers.mean(layers.elementwise_mul(out, out))


def trained(make, steps=3, **attr):
    """A small network, and the optimizer that `make` gives. `attr` is for its first weight."""

    def build(x):
        loss = _loss(x, **attr)
        make().minimize(loss)
        return loss

    return Case(build, x=normal(5, 4).but(grad=False)).but(steps=steps)


def optimizer(kind, *args, **kwargs):
    return lambda: getattr(optimizers, kind)(*args, **kwargs)


L1, L2 = regularizer.L1Decay(0.1), regularizer.L2Decay(0.2)
FUSED = {
    "sgd": ("SGD", 0.1),
    "momentum": ("Momentum", 0.1, 0.9),
    "adagrad": ("Adagrad", 0.1, 0.01),
    "adam": ("Adam", 0.1, 0.8, 0.9, 0.01),
}

CASES = {
    "momentum-nesterov": trained(optimizer("Momentum", 0.1, 0.9, use_nesterov=True)),
    "momentum-none": trained(optimizer("Momentum", 0.1, 0.0, regularization=L2)),
    "adagrad-start": trained(optimizer("Adagrad", 0.1, initial_accumulator_value=0.5, name="own")),
    "adam-defaults": trained(optimizer("Adam")),
    "l1": trained(optimizer("SGD", 0.1, regularization=L1)),
    "own-regularizer": trained(optimizer("SGD", 0.1, regularization=L2), regularizer=L1),
    "frozen": trained(
        optimizer("Adam", 0.1), trainable=False, initializer=fluid.initializer.Constant(0.2)
    ),
}
for key, spec in FUSED.items():
    CASES[key] = trained(optimizer(*spec))
    CASES[key + "-l2-own-rate"] = trained(optimizer(*spec, regularization=L2), learning_rate=0.3)
