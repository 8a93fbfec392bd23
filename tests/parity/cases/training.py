from parity.case import Case, fluid, given, integers, normal, ragged

optimizers, regularizer, clip, layers = fluid.optimizer, fluid.regularizer, fluid.clip, fluid.layers
X = normal(5, 4).but(grad=False)


def _loss(x, **attr):
    hidden = layers.fc(x, 3, act="tanh", param_attr=fluid.ParamAttr(**attr))
    out = layers.fc(hidden, 2)
    return layers.mean(layers.elementwise_mul(out, out))


def trained(make, steps=3, then=None, **attr):
    """A small network, and the optimizer that `make` gives. `attr` is for its first weight."""

    def build(x):
        loss = _loss(x, **attr)
        make().minimize(loss)
        if then:
            then()
        return loss

    return Case(build, x=X).but(steps=steps)


def sparse(make):
    """Each step looks up other rows, with repeats, so rows without a gradient have a history."""

    def build(ids):
        step = layers.autoincreased_step_counter()
        rows = layers.embedding(layers.elementwise_add(ids, step), [9, 3], is_sparse=True)
        loss = layers.mean(layers.square(layers.fc(rows, 2)))
        make().minimize(loss)
        return loss

    return Case(build, ids=given([[0], [2], [2], [4]], "int64")).but(steps=3)


def optimizer(kind, *args, **kwargs):
    return lambda: getattr(optimizers, kind)(*args, **kwargs)


def _constant(value):
    return layers.fill_constant([1], "float32", value)


def _clipped_the_old_way(make_clip):
    clip.set_gradient_clip(make_clip())
    return optimizers.SGD(0.1)


def _error_clipped():
    block = fluid.default_main_program().global_block()
    block.var("fc_0.tmp_2").error_clip = clip.ErrorClipByValue(0.01, -0.02)
    block.var("fc_1.w_0").error_clip = clip.ErrorClipByValue(0.05)
    return optimizers.SGD(0.5)


def _recomputed():
    wrapper = optimizers.RecomputeOptimizer(optimizers.Adam(0.1))
    wrapper._set_checkpoints([fluid.default_main_program().global_block().var("fc_0.tmp_2")])
    return wrapper


def _decoupled(*args):
    extended = fluid.contrib.extend_with_decoupled_weight_decay(optimizers.Adam)
    return extended(*args, learning_rate=0.1)


def _moving_average(limited):
    steps = layers.cast(layers.autoincreased_step_counter(), "float32") if limited else None
    optimizers.ExponentialMovingAverage(0.28, steps, name="own").update()


def _decayed_by_hand(x):
    """As ERNIE does it: the copy must not see the update."""
    loss = _loss(x)
    before = {p.name: p * 1.0 for p in fluid.default_main_program().all_parameters()}
    for param, _ in optimizers.Adam(0.1).minimize(loss)[1]:
        layers.assign(param - before[param.name] * 0.2, param)
    return loss


def _gan(x):
    """Two passes, which stop at different variables; the second sees the first one's update."""
    fake = layers.fc(x, 4, act="tanh", name="maker")
    score = layers.fc(layers.fc(fake, 3, act="tanh", name="judge"), 1, name="verdict")
    judge_loss, maker_loss = layers.mean(layers.square(score)), layers.mean(layers.exp(score))
    makers = ["maker.w_0", "maker.b_0"]
    fake.stop_gradient = True
    optimizers.SGD(0.2).minimize(judge_loss)
    fake.stop_gradient = False
    optimizers.Momentum(0.3, 0.5).minimize(maker_loss, parameter_list=makers)
    return judge_loss, maker_loss


def _in_part(**arguments):
    def build(x):
        loss = _loss(x)
        optimizers.Momentum(0.1, 0.9).minimize(loss, **arguments)
        return loss

    return Case(build, x=X).but(steps=3)


def _in_two_halves(x):
    loss, adam = _loss(x), optimizers.Adam(0.1, epsilon=0.1)
    adam.apply_gradients([(param, grad * 3.0) for param, grad in adam.backward(loss)])
    return loss


def _penalized(x):
    (slope,) = fluid.gradients(layers.square(layers.fc(x, 2, bias_attr=False)), x)
    return [grad for _, grad in fluid.backward.append_backward(layers.mean(layers.square(slope)))]


def evaluated(kind, *args):
    def build(said, true):
        evaluator = getattr(fluid.evaluator, kind)(said, true, *args)
        evaluator.reset(fluid.Executor(fluid.CPUPlace()))
        return evaluator.metrics

    tags = ragged([3, 1, 4], width=1, of=integers, high=3)
    return Case(build, said=tags, true=tags).but(steps=2)


def _gradients_twice(x):
    (slope,) = fluid.gradients(layers.square(layers.square(x)), x)
    (curvature,) = fluid.gradients(layers.square(slope), x)
    return slope, curvature


def _weighted_gradients(x, seed):
    return fluid.gradients([layers.tanh(x), layers.square(x)], [x], [seed, None])


L1, L2 = regularizer.L1Decay(0.1), regularizer.L2Decay(0.2)
FUSED = {
    "sgd": ("SGD", 0.1),
    "momentum": ("Momentum", 0.1, 0.9),
    "adagrad": ("Adagrad", 0.1, 0.01),
    "adam": ("Adam", 0.1, 0.8, 0.9, 0.01),
}
CLIPS = {
    "value": lambda **more: clip.GradientClipByValue(0.02, -0.01, **more),
    "norm": lambda **more: clip.GradientClipByNorm(0.05, **more),
    "global-norm": lambda **more: clip.GradientClipByGlobalNorm(0.05, **more),
}

CASES = {
    "momentum-nesterov": trained(optimizer("Momentum", 0.1, 0.9, use_nesterov=True)),
    "momentum-none": trained(optimizer("Momentum", 0.1, 0.0, regularization=L2)),
    "adagrad-start": trained(optimizer("Adagrad", 0.1, initial_accumulator_value=0.5, name="own")),
    "adam-defaults": trained(optimizer("Adam")),
    "adam-variable-betas": trained(lambda: optimizers.Adam(0.1, _constant(0.7), _constant(0.8))),
    "adam-lazy": sparse(optimizer("Adam", 0.1, lazy_mode=True)),
    "adam-lazy-l2": sparse(optimizer("Adam", 0.1, lazy_mode=True, regularization=L2)),
    "momentum-nesterov-sparse": sparse(optimizer("Momentum", 0.1, 0.9, use_nesterov=True)),
    "adamax": trained(optimizer("Adamax", 0.1, 0.8, 0.9, 0.01)),
    "adadelta": trained(optimizer("Adadelta", 0.1, 0.01, 0.8)),
    "decayed-adagrad": trained(optimizer("DecayedAdagrad", 0.1, 0.8, 0.01)),
    "rmsprop": trained(optimizer("RMSProp", 0.1)),
    "rmsprop-centered": trained(optimizer("RMSProp", 0.1, 0.8, 0.01, 0.5, True)),
    "rmsprop-sparse": sparse(optimizer("RMSProp", 0.1, momentum=0.5)),
    "ftrl": trained(optimizer("Ftrl", 0.1)),
    "ftrl-penalties": trained(optimizer("Ftrl", 0.5, 0.05, 0.05, -0.7)),
    "lars": trained(optimizer("LarsMomentum", 0.5, 0.9, 0.1, 0.05)),
    "lamb": trained(optimizer("LambOptimizer", 0.1, 0.2, 0.8, 0.9, 0.01)),
    "lamb-sparse": sparse(optimizer("LambOptimizer", 0.1)),
    "lamb-excluding": trained(
        optimizer("LambOptimizer", 0.1, 0.5, exclude_from_weight_decay_fn=lambda p: ".b" in p.name)
    ),
    "dpsgd": trained(optimizer("Dpsgd", 0.5, 0.1)),
    "l1": trained(optimizer("SGD", 0.1, regularization=L1)),
    "own-regularizer": trained(optimizer("SGD", 0.1, regularization=L2), regularizer=L1),
    "frozen": trained(
        optimizer("Adam", 0.1), trainable=False, initializer=fluid.initializer.Constant(0.2)
    ),
    "global-norm-not-reached": trained(
        optimizer("SGD", 0.1, grad_clip=clip.GradientClipByGlobalNorm(100))
    ),
    "error-clip": trained(_error_clipped),
    "scheduled": trained(lambda: optimizers.SGD(layers.piecewise_decay([2], [0.3, 0.1]))),
    "lookahead": trained(lambda: optimizers.LookaheadOptimizer(optimizers.SGD(0.1), 1.0, 2)),
    "recompute": trained(_recomputed),
    "decoupled": trained(lambda: _decoupled(0.1, lambda name: ".w" in name)),
    "decoupled-variable": trained(lambda: _decoupled(_constant(0.2))),
    "model-average": trained(
        optimizer("SGD", 0.1), 9, optimizer("ModelAverage", 0.6, 2, 3), do_model_average=False
    ),
    "moving-average": trained(optimizer("SGD", 0.1), then=lambda: _moving_average(False)),
    "moving-average-limited": trained(optimizer("SGD", 0.1), then=lambda: _moving_average(True)),
    "decayed-by-hand": Case(_decayed_by_hand, x=X).but(steps=3),
    "gan": Case(_gan, x=X).but(steps=3),
    "parameter-list": _in_part(parameter_list=["fc_0.w_0", "fc_1.b_0"]),
    "no-grad-set-parameter": _in_part(no_grad_set={"fc_1.w_0"}),
    "no-grad-set-activation": _in_part(no_grad_set={"fc_0.tmp_2"}),
    "two-halves": Case(_in_two_halves, x=X).but(steps=3),
    "evaluator-chunks": evaluated("ChunkEvaluator", "IOB", 1),
    "evaluator-edit-distance": evaluated("EditDistance", [0]),
    "gradients-penalty": Case(_penalized, x=normal(2, 3)).but(grad=False),
    "gradients-twice": Case(_gradients_twice, x=normal(2, 3)).but(grad=False),
    "gradients-weighted": Case(_weighted_gradients, x=normal(2, 3), seed=normal(2, 3)).but(
        grad=False
    ),
}
for key, spec in FUSED.items():
    CASES[key] = trained(optimizer(*spec))
    CASES[key + "-l2-own-rate"] = trained(optimizer(*spec, regularization=L2), learning_rate=0.3)
    CASES[key + "-sparse"] = sparse(optimizer(*spec))
    CASES[key + "-sparse-l2"] = sparse(optimizer(*spec, regularization=L2))
for key, make in CLIPS.items():
    weights_only = make(need_clip=lambda param: ".w" in param.name)
    CASES["clip-" + key] = trained(optimizer("SGD", 0.5, regularization=L2, grad_clip=make()))
    CASES["clip-some-" + key] = trained(optimizer("SGD", 0.5, grad_clip=weights_only))
    CASES["clip-set-" + key] = trained(lambda make=make: _clipped_the_old_way(make))
    CASES["clip-sparse-" + key] = sparse(optimizer("Adam", 0.1, lazy_mode=True, grad_clip=make()))


def schedule(name, *args, **kwargs):
    """Its rate in each of 8 steps, the latest last."""

    def build():
        rate = getattr(layers, name)(*[a() if callable(a) else a for a in args], **kwargs)
        history = layers.create_global_var([8], 0.0, "float32", persistable=True, name="history")
        shifted = layers.concat([layers.slice(history, [0], [1], [8]), rate])
        return layers.assign(shifted, history)

    return Case(build).but(steps=8)


CASES.update(
    {
        "noam_decay": schedule("noam_decay", 16, 3, 2.0),
        "cosine_decay": schedule("cosine_decay", 0.5, 2, 3),
        "piecewise_decay": schedule("piecewise_decay", [2, 4.5], [0.5, 0.2, 0.1]),
        "polynomial_decay": schedule("polynomial_decay", 0.5, 4, 0.1, 2.0),
        "polynomial_decay-cycle": schedule("polynomial_decay", 0.5, 3, cycle=True),
        "linear_lr_warmup": schedule("linear_lr_warmup", 0.5, 3, 0.1, 0.4),
        "linear_lr_warmup-then-decay": schedule(
            "linear_lr_warmup", lambda: layers.piecewise_decay([5], [0.5, 0.2]), 3, 0.0, 0.5
        ),
    }
)
for key in ("exponential_decay", "natural_exp_decay", "inverse_time_decay"):
    CASES[key] = schedule(key, 0.5, 3, 0.4)
    CASES[key + "-staircase"] = schedule(key, 0.5, 3, 0.4, staircase=True)
