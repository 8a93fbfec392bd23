"""A parity case: a layer and its inputs, run the same way on refluid and on real Paddle.

This file and the tables in cases/ also run on Python 3.7.
"""

import contextlib
import functools
import zlib

import numpy as np

try:
    from paddle import fluid
except ImportError:  # Paddle 2.6 kept the same machinery under another name.
    from paddle import base as fluid


def _rng(key):
    return np.random.RandomState(zlib.crc32(key.encode()))


class Input:
    """A fed value. `draw(rng)` makes it; `declared` is its shape when the program is built."""

    def __init__(self, draw, lengths=(), declared=None, grad=True):
        self.draw, self.lengths, self.declared, self.grad = draw, lengths, declared, grad

    def but(self, **changes):
        """The same input with other `lengths`, another `declared` shape, or `grad=False`."""
        return Input(**dict(vars(self), **changes))

    def batched(self):
        """Declared with an unknown first size."""
        return self.but(declared=(-1, *self.draw(_rng("")).shape[1:]))


def normal(*shape, dtype="float32"):
    return Input(lambda rng: rng.randn(*shape).astype(dtype))


def uniform(*shape, low=0.1, high=0.9, dtype="float32"):
    return Input(lambda rng: rng.uniform(low, high, shape).astype(dtype))


def integers(*shape, low=0, high=5, dtype="int64"):
    return Input(lambda rng: rng.randint(low, high, shape).astype(dtype))


def given(values, dtype="float32"):
    return Input(lambda rng: np.array(values, dtype))


def ones(*shape):
    return given(np.ones(shape))


def ragged(*lengths, width=3, of=normal, **options):
    """Sequences with these lengths at each level, and rows drawn by `of`."""
    row = width if isinstance(width, tuple) else (width,)
    return of(sum(lengths[-1]), *row, **options).but(lengths=lengths).batched()


def _flatten(outputs):
    if isinstance(outputs, (list, tuple)):
        return [leaf for item in outputs for leaf in _flatten(item)]
    return [] if outputs is None else [outputs]


def _array(tensor):
    """Paddle 2.5 brought scalars of no dimensions. On Fluid, and here, they have shape [1]."""
    return np.atleast_1d(np.array(tensor))


def _built_shape(variable):
    has_scalars = fluid.__name__ == "paddle.base"
    return list(variable.shape) or [1] * has_scalars


def _is_float(variable):
    return "FP" in str(variable.dtype).upper().replace("FLOAT", "FP")


def _tensor(name):
    return fluid.global_scope().find_var(name).get_tensor()


def _state(program):
    return [v for v in program.list_vars() if v.persistable and v.name not in ("feed", "fetch")]


def op(op_type, outputs=None, attrs=None):
    """For an operator that has no layer: a Case's arguments become its input slots.

    `outputs` maps each slot to a dtype, or to a list of them; None is a slot that is not fetched.
    """

    def build(**slots):
        block = fluid.default_main_program().global_block()

        def declare(dtype):
            if isinstance(dtype, list):
                return [declare(item) for item in dtype]
            name = fluid.unique_name.generate(op_type + ".tmp")
            return block.create_var(name=name, dtype=dtype or "float32")

        wanted = outputs or {"Out": "float32"}
        made = {slot: declare(dtype) for slot, dtype in wanted.items()}
        block.append_op(type=op_type, inputs=slots, outputs=made, attrs=dict(attrs or {}))
        return [made[slot] for slot in wanted if wanted[slot]]

    return build


class Case:
    """`layer` is a name under fluid.layers, a dotted name under fluid, or a function that builds.

    Arguments that are Inputs, or lists of them, are fed. Trainable parameters get seeded values.
    """

    def __init__(self, layer, **arguments):
        self.layer, self.arguments = layer, arguments
        self.grad, self.steps, self.tolerance, self.names, self.shapes = True, 1, 1e-4, True, True
        self.lods = True

    def compares(self, part):
        return getattr(self, part) is True

    def but(self, **changes):
        """grad=False: there is no gradient. steps=N: run N times, for state such as an optimizer's.
        tolerance=T. names=, shapes= or lods=, with one of `reasons`: that part is not compared.
        """
        assert set(changes) <= set(vars(self)), changes
        vars(self).update(changes)
        return self

    def _function(self):
        if callable(self.layer):
            return self.layer
        path = self.layer.split(".")
        return functools.reduce(
            getattr, path[1:] if path[0] == "fluid" else ["layers", *path], fluid
        )

    def _declare(self, name, argument, feed):
        if isinstance(argument, (list, tuple)):
            items = (self._declare(f"{name}_{i}", item, feed) for i, item in enumerate(argument))
            return type(argument)(items)
        if not isinstance(argument, Input):
            return argument
        values = argument.draw(_rng(name))
        feed[name] = fluid.LoDTensor()
        feed[name].set(values, fluid.CPUPlace())
        feed[name].set_recursive_sequence_lengths([list(level) for level in argument.lengths])
        return (
            fluid.default_main_program()
            .global_block()
            .create_var(
                name=name,
                shape=argument.declared or values.shape,
                dtype=values.dtype.name,
                lod_level=len(argument.lengths),
                stop_gradient=not (argument.grad and values.dtype.kind == "f"),
                is_data=True,
            )
        )

    @contextlib.contextmanager
    def declared(self):
        """Gives (program, startup program, feed, outputs), of which nothing has run."""
        main, startup, feed = fluid.Program(), fluid.Program(), {}
        with contextlib.ExitStack() as stack:
            stack.enter_context(fluid.program_guard(main, startup))
            stack.enter_context(fluid.unique_name.guard())
            stack.enter_context(fluid.scope_guard(fluid.Scope()))
            arguments = {key: self._declare(key, v, feed) for key, v in self.arguments.items()}
            yield main, startup, feed, _flatten(self._function()(**arguments))

    @contextlib.contextmanager
    def built(self):
        """Gives (program, feed, outputs), with the parameters set in a scope of their own."""
        with self.declared() as (main, startup, feed, outputs):
            fluid.Executor(fluid.CPUPlace()).run(startup)
            for parameter in main.all_parameters():
                if parameter.trainable:
                    start = np.array(_tensor(parameter.name))
                    values = 0.5 * _rng(parameter.name).randn(*start.shape)
                    _tensor(parameter.name).set(values.astype(start.dtype), fluid.CPUPlace())
            yield main, feed, outputs

    def run(self, place=None):
        """All that must be the same on both, as plain data."""
        exe = fluid.Executor(place or fluid.CPUPlace())
        with self.built() as (main, feed, outputs):
            record = {
                "names": [v.name for v in outputs],
                "shapes": [[_built_shape(v), v.lod_level] for v in outputs],
                "parameters": {p.name: list(p.shape) for p in main.all_parameters()},
            }
            for _ in range(self.steps):
                fetched = exe.run(main, feed, outputs, return_numpy=False)
            record["lods"] = [tensor.lod() for tensor in fetched]
            record["outputs"] = {str(i): _array(tensor) for i, tensor in enumerate(fetched)}
            fixed = [
                v.name for v in _state(main) if self.steps > 1 or not getattr(v, "trainable", 0)
            ]
            record["state"] = {name: np.array(_tensor(name)) for name in fixed}
            differentiate = self.grad and self.steps == 1
            record["gradients"] = (
                _gradients(exe, main, feed, outputs, fetched) if differentiate else {}
            )
        return record


def _gradients(exe, main, feed, outputs, fetched):
    """Of the outputs weighed by random numbers: the gradient of a plain sum is often zero."""
    block, feed, terms = main.global_block(), dict(feed), []
    sources = [block.var(name) for name in feed] + [p for p in main.all_parameters() if p.trainable]
    sources = [source for source in sources if not source.stop_gradient]
    for index, (output, value) in enumerate(zip(outputs, map(np.array, fetched))):
        if _is_float(output) and value.size and not output.stop_gradient:
            name = f"weights_{index}"
            feed[name] = np.array(_rng(name).randn(*value.shape), value.dtype)
            weights = block.create_var(
                name=name, shape=output.shape, dtype=output.dtype, stop_gradient=True
            )
            terms.append(
                _apply("mean", X=_apply("elementwise_mul", X=output, Y=weights), like=output)
            )
            terms[-1] = _apply("scale", {"scale": float(value.size)}, X=terms[-1])
    if not (terms and sources):
        return {}
    fluid.backward.append_backward(_apply("sum", X=terms, like=terms[0]))
    names = [source.name + "@GRAD" for source in sources if block.has_var(source.name + "@GRAD")]
    dense = [_densified(block.var(name)) for name in names]
    return dict(zip(names, map(_array, exe.run(main, feed, dense, return_numpy=False))))


def _densified(gradient):
    if "SELECTED_ROWS" not in str(gradient.type):
        return gradient
    table = gradient.block.var(gradient.name[: -len("@GRAD")])
    return _apply("sum", X=[_apply("scale", {"scale": 0.0}, X=table), gradient], like=table)


def _apply(op_type, attrs=None, like=None, **inputs):
    block = fluid.default_main_program().global_block()
    dtype = (inputs["X"] if like is None else like).dtype
    out = block.create_var(name=fluid.unique_name.generate("weighed"), dtype=dtype)
    block.append_op(type=op_type, inputs=inputs, outputs={"Out": out}, attrs=attrs or {})
    return out
