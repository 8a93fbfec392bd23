import numpy as np

from parity import reasons
from parity.case import Case, fluid, given, integers, normal, ragged, uniform

L = fluid.layers
flow = L.control_flow


def number(value, dtype="int64"):
    return L.fill_constant([1], dtype, value)


def flags(*values):
    return given([[value] for value in values], "bool")


def while_over_arrays(x, turns):
    i, n = number(0), number(turns)
    states = L.array_write(x, i)
    running = L.less_than(i, n)
    with L.While(running).block():
        state = L.fc(L.array_read(states, i), 3, act="tanh")
        L.increment(i)
        L.array_write(state, i, states)
        L.less_than(i, n, cond=running)
    return L.array_read(states, n), L.array_length(states)


def nested_loops(x):
    def inner(i, total):
        _, total = L.while_loop(lambda j, t: j < i, lambda j, t: [j + 1, t + x], [number(0), total])
        return i + 1, total * 0.5

    return L.while_loop(lambda i, _: i < 4, inner, [number(0), L.assign(x)])


def loop_over_nests(x):
    def body(i, table, pair):
        table["a"] = table["a"] + pair[0]
        return i + 1, table, [pair[0] * 2, pair[1] - 1]

    start = [number(0), {"a": x + 0, "b": x * 2}, [x + 1, x + 2]]
    return L.utils.flatten(L.while_loop(lambda i, *_: i < 3, body, start))


def joined(x, **options):
    array = L.create_array("float32")
    for index, item in enumerate(x):
        L.array_write(item, number(index), array)
    return L.tensor_array_to_tensor(array, **options)


def two_branches(x, flag):
    return L.cond(flag, lambda: (L.fc(x, 2), x * 2), lambda: (L.fc(x, 2, act="tanh"), x * x))


def first_true(x, level, default):
    pairs = [(level < 1, lambda: L.fc(x, 2)), (level < 3, lambda: L.fc(x * x, 2))]
    return L.case(pairs, (lambda: L.fc(x + 1, 2)) if default else None)


def numbered(x, index, default):
    branches = {4: lambda: L.fc(x, 2), 1: lambda: L.fc(x * x, 2), 2: lambda: L.fc(x * 3, 2)}
    return L.switch_case(index, branches, (lambda: L.fc(x + 1, 2)) if default else None)


def switched(x):
    out = number(0, "float32")
    with L.Switch() as switch:
        for bound in (1.0, 2.0, 3.0):
            with switch.case(x < bound):
                L.assign(number(10 * bound, "float32"), out)
        with switch.default():
            L.assign(x, out)
    return out


def routed(x, mask):
    outputs = [x.block.create_var(dtype="float32", shape=x.shape) for _ in range(3)]
    return flow.select_input(flow.select_output(x, outputs, mask), mask)


def row_by_row(x, mask):
    choice = L.IfElse(mask)
    with choice.true_block():
        choice.output(L.fc(choice.input(x), 3), choice.input(x) * 2)
    with choice.false_block():
        choice.output(L.tanh(choice.input(x)), choice.input(x))
    return choice()


def split_and_merge(x, mask, level):
    chosen, rest = flow.split_lod_tensor(x, mask, level)
    return chosen, rest, flow.merge_lod_tensor(chosen * 2, rest, x, mask, level)


def steps_and_back(x, level=0):
    table = flow.lod_rank_table(x, level)
    steps = flow.lod_tensor_to_array(x, table)
    return flow.array_to_lod_tensor(steps, table), flow.max_sequence_len(table)


def second_step(x, level=0):
    return L.array_read(flow.lod_tensor_to_array(x, flow.lod_rank_table(x, level)), number(1))


def ranked(x, like):
    table = flow.lod_rank_table(like)
    reordered = L.reorder_lod_tensor_by_rank(x, table)
    return reordered, flow.shrink_memory(reordered, number(1), table)


def static_rnn(x, start=None):
    rnn = L.StaticRNN()
    with rnn.step():
        step = rnn.step_input(x)
        if start is None:
            memory = rnn.memory(shape=[-1, 3], batch_ref=step, init_value=0.5)
        else:
            memory = rnn.memory(init=start[1])
        hidden = L.fc([step, memory], 3, act="tanh")
        rnn.update_memory(memory, hidden)
        rnn.output(hidden, memory)
    return rnn()


def dynamic_rnn(x, start=None, need_reorder=False):
    rnn = L.DynamicRNN()
    with rnn.block():
        step = rnn.step_input(x)
        memory = rnn.memory(start, [2], 0.25, need_reorder)
        hidden = L.fc([step, memory], 2, act="tanh")
        rnn.update_memory(memory, hidden)
        rnn.output(hidden, step)
    return rnn()


def attention(x, source, summary):
    rnn = L.DynamicRNN()
    with rnn.block():
        step, whole = rnn.step_input(x), rnn.static_input(source)
        memory = rnn.memory(summary, need_reorder=True)
        scores = L.fc(whole + L.sequence_expand(memory, whole), 1, bias_attr=False)
        weights = L.reshape(L.sequence_softmax(scores), [-1])
        context = L.sequence_pool(L.elementwise_mul(whole, weights, axis=0), "sum")
        hidden = L.fc([step, context], 3, act="tanh")
        rnn.update_memory(memory, hidden)
        rnn.output(hidden)
    return rnn()


def nested_dynamic_rnn(x):
    outer = L.DynamicRNN()
    with outer.block():
        sentence = outer.step_input(x)
        memory = outer.memory(shape=[2])
        hidden = L.fc([L.sequence_last_step(dynamic_rnn(sentence)[0]), memory], 2, act="tanh")
        outer.update_memory(memory, hidden)
        outer.output(hidden)
    return outer()


def cell_over(kind, x, start=None, **options):
    return L.rnn(getattr(L, kind)(4), x, start, **options)


class Stacked(L.RNNCell):
    """Its states are a list of lists: given a flat list, Paddle 1.8.5's `rnn` never returns."""

    def __init__(self):
        self.cells = [L.LSTMCell(4), L.LSTMCell(4)]

    def call(self, inputs, states, gain):
        after = []
        for cell, state in zip(self.cells, states):
            inputs, state = cell(inputs * gain, state)
            after.append(state)
        return inputs, after


def stacked_cells(x, start, **options):
    return L.rnn(Stacked(), x, start, gain=2.0, **options)


def named_cells(x):
    attrs = {"param_attr": fluid.ParamAttr("w"), "bias_attr": fluid.ParamAttr("b")}
    gru = L.GRUCell(2, gate_activation=L.tanh, activation=L.relu, **attrs)
    return L.rnn(gru, x), L.rnn(L.LSTMCell(2, forget_bias=0.25, name="second"), x)


def basic(kind, named="", **arguments):
    attrs = {key + "_attr": fluid.ParamAttr(key) for key in named.split()}
    return getattr(fluid.contrib.layers, kind)(hidden_size=2, **attrs, **arguments)


def embed(ids):
    return fluid.embedding(ids, [6, 3], param_attr="table")


def logits(hidden):
    return L.fc(hidden, 6, len(hidden.shape) - 1, "out.w", "out.b")


def decode_beams(start, **options):
    decoder = L.BeamSearchDecoder(L.LSTMCell(4), 0, 5, 3, embed, logits)
    return L.dynamic_decode(decoder, start, 6, return_length=True, **options)


def decode_greedily(start, tokens, **options):
    decoder = L.BasicDecoder(L.GRUCell(4), L.GreedyEmbeddingHelper(embed, tokens, 5), logits)
    return L.dynamic_decode(decoder, start, 4, return_length=True, **options)


def decode_taught(x, start, lengths, time_major=False, **options):
    decoder = L.BasicDecoder(L.GRUCell(4), L.TrainingHelper(x, lengths, time_major), logits)
    outputs, _, found = L.dynamic_decode(decoder, start, return_length=True, **options)
    return outputs, found


def search(ids, scores, state, steps, end):
    i, n = number(0), number(steps)
    arrays = [L.array_write(start, i) for start in (ids, scores, state)]
    running = L.less_than(i, n)
    with L.While(running).block():
        ids, scores, state = (L.array_read(array, i) for array in arrays)
        state = L.fc([L.sequence_expand(state, scores), L.embedding(ids, [5, 3])], 3, act="tanh")
        chances = L.softmax(L.fc(L.lod_reset(state, scores), 5) * 3)
        top, words = L.topk(chances, 3)
        totals = L.elementwise_add(L.log(top), L.reshape(scores, [-1]), axis=0)
        ids, scores = L.beam_search(ids, scores, words, totals, 3, end)
        L.increment(i)
        for item, array in zip((ids, scores, state), arrays):
            L.array_write(item, i, array)
        L.logical_and(L.less_than(i, n), L.logical_not(L.is_empty(ids)), running)
    return L.beam_search_decode(arrays[0], arrays[1], 3, end)


def user_function(x, y):
    def forward(x, y):
        return np.tanh(x) * np.array(y), np.array(y) + 1

    def backward(x, y, shifted, d_product, d_shifted):
        x, y, d_product = np.tanh(x), np.array(y), np.array(d_product)
        return d_product * y * (1 - x * x), d_product * x + np.array(d_shifted)

    outs = [x.block.create_var(name=name, dtype="float32", shape=x.shape) for name in "ab"]
    return L.py_func(forward, [x, y], outs, backward, outs[0])


ROWS, WORDS = normal(2, 3), ragged([2, 4, 1, 4])
NESTED = ragged([2, 3, 1], [1, 3, 2, 1, 2, 4])
PADDED, LENGTHS = normal(3, 4, 2).batched(), given([2, 4, 1], "int64").batched()
STATE = normal(3, 4).batched()
BEAMS = ([2, 3], [1, 1, 1, 1, 1])


def beam_step(last, scores=None, ids=True, **options):
    return Case(
        "beam_search",
        pre_ids=given([[word] for word in last], "int64").but(lengths=BEAMS),
        pre_scores=uniform(5, 1).but(lengths=BEAMS),
        ids=integers(5, 4, high=9).but(lengths=BEAMS) if ids else None,
        scores=(scores or uniform(5, 4)).but(lengths=BEAMS),
        end_id=0,
        return_parent_idx=True,
        **dict({"beam_size": 3}, **options),
    ).but(grad=False, shapes=reasons.MISDECLARED)


def whole_search(steps, end):
    start = [[1] * 4] * 2
    return Case(
        search,
        ids=given([[0]] * 4, "int64").but(lengths=start).batched(),
        scores=given([[0]] * 4).but(lengths=start).batched(),
        state=normal(4, 3).batched(),
        steps=steps,
        end=end,
    ).but(grad=False, shapes=reasons.UNDECLARED)


CASES = {
    "while-arrays": Case(while_over_arrays, x=ROWS, turns=3),
    "while-lod": Case(while_over_arrays, x=WORDS, turns=2),
    "while-never": Case(while_over_arrays, x=ROWS, turns=0).but(grad=False),
    "while_loop-nested": Case(nested_loops, x=ROWS).but(grad=False),
    "while_loop-nests": Case(loop_over_nests, x=ROWS).but(grad=False),
    "tensor_array_to_tensor": Case(joined, x=[ROWS, normal(2, 1), ROWS]).but(
        shapes=reasons.UNDECLARED
    ),
    "tensor_array_to_tensor-rows": Case(joined, x=[ROWS, normal(1, 3)], axis=0).but(
        shapes=reasons.UNDECLARED
    ),
    "tensor_array_to_tensor-stack": Case(joined, x=[ROWS] * 4, use_stack=True).but(
        shapes=reasons.UNDECLARED
    ),
    "cond-true": Case(two_branches, x=ROWS, flag=given([True], "bool")),
    "cond-false": Case(two_branches, x=ROWS, flag=given([False], "bool")),
    "select_output": Case(routed, x=ROWS, mask=given([2], "int32")),
    "IfElse": Case(row_by_row, x=normal(4, 3).batched(), mask=flags(1, 0, 0, 1)).but(grad=False),
    "IfElse-one-side": Case(row_by_row, x=ROWS.batched(), mask=flags(1, 1)).but(grad=False),
    "split_lod_tensor-rows": Case(split_and_merge, x=normal(3, 2), mask=flags(0, 1, 0), level=0),
    "split_lod_tensor-lod": Case(split_and_merge, x=WORDS, mask=flags(0, 1, 1, 0), level=0),
    "split_lod_tensor-nested": Case(split_and_merge, x=NESTED, mask=flags(1, 0, 1), level=0),
    "split_lod_tensor-inner": Case(
        split_and_merge, x=NESTED, mask=flags(1, 0, 1, 1, 0, 0), level=1
    ),
    "array_to_lod_tensor": Case(steps_and_back, x=WORDS),
    "array_to_lod_tensor-empty": Case(steps_and_back, x=ragged([2, 0, 3])),
    "array_to_lod_tensor-nested": Case(steps_and_back, x=NESTED),
    "array_to_lod_tensor-inner": Case(steps_and_back, x=NESTED, level=1),
    "lod_tensor_to_array": Case(second_step, x=WORDS).but(grad=False),
    "lod_tensor_to_array-nested": Case(second_step, x=NESTED).but(grad=False),
    "lod_tensor_to_array-inner": Case(second_step, x=NESTED, level=1).but(grad=False),
    "reorder_lod_tensor_by_rank-rows": Case(ranked, x=normal(4, 2), like=WORDS.but(grad=False)),
    "reorder_lod_tensor_by_rank-nested": Case(
        ranked, x=NESTED, like=ragged([1, 2, 3]).but(grad=False)
    ),
    "StaticRNN": Case(static_rnn, x=normal(4, 2, 5)),
    "StaticRNN-start": Case(static_rnn, x=normal(4, 2, 5), start=normal(2, 2, 3)),
    "DynamicRNN": Case(dynamic_rnn, x=WORDS),
    "DynamicRNN-empty": Case(dynamic_rnn, x=ragged([2, 0, 3])),
    "DynamicRNN-start": Case(dynamic_rnn, x=WORDS, start=normal(4, 2).batched()),
    "DynamicRNN-reorder": Case(
        dynamic_rnn, x=WORDS, start=normal(4, 2).batched(), need_reorder=True
    ),
    "DynamicRNN-attention": Case(
        attention, x=WORDS, source=ragged([3, 1, 2, 2]), summary=normal(4, 3).batched()
    ),
    "DynamicRNN-nested": Case(nested_dynamic_rnn, x=NESTED).but(grad=False),
    "beam_search": beam_step([1, 2, 3, 4, 5]),
    "beam_search-finished": beam_step([0, 2, 3, 0, 5]),
    "beam_search-pruned": beam_step([0, 0, 3, 4, 5]),
    "beam_search-columns": beam_step([1, 2, 3, 4, 5], ids=False, beam_size=9),
    "beam_search-chances": beam_step([1, 0, 3, 4, 5], is_accumulated=False),
    "beam_search-ties": beam_step([1, 2, 3, 4, 5], given(np.ones((5, 4))), ids=False),
    "beam_search_decode": whole_search(4, 1),
    "beam_search_decode-pruned": whole_search(12, 2),
    "beam_search_decode-early": whole_search(12, 4),
    "gather_tree": Case(
        "gather_tree", ids=integers(4, 2, 3, high=9), parents=integers(4, 2, 3, high=3)
    ),
    "py_func": Case(user_function, x=ROWS, y=ROWS),
    "Print": Case("Print", input=WORDS, summarize=2),
    "tile_beam_merge_with_batch": Case(
        lambda x: L.BeamSearchDecoder.tile_beam_merge_with_batch(x, 2), x=PADDED
    ),
}

for value in (0, 2, 4):
    index = given([value], "int32")
    CASES[f"Switch-{value}"] = Case(switched, x=given([value])).but(grad=False)
    for default in (False, True):
        CASES[f"case-{value}-{default}"] = Case(first_true, x=ROWS, level=index, default=default)
        CASES[f"switch_case-{value}-{default}"] = Case(
            numbered, x=ROWS, index=index, default=default
        )

# These are made of other layers, and not of quite the same ones, so their temporaries' names differ.
GRID = normal(4, 3, 2).but(declared=(4, -1, 2))
STACK = {"input": PADDED, "num_layers": 2, "bidirectional": True, "sequence_length": LENGTHS}
COMPOSED = {
    "rnn-gru": Case(cell_over, kind="GRUCell", x=PADDED),
    "rnn-lstm": Case(stacked_cells, x=PADDED, start=[[STATE, STATE]] * 2, sequence_length=LENGTHS),
    "rnn-reverse": Case(
        cell_over, kind="GRUCell", x=PADDED, sequence_length=LENGTHS, is_reverse=True
    ),
    "rnn-time_major": Case(cell_over, kind="LSTMCell", x=GRID, time_major=True),
    "rnn-named": Case(named_cells, x=PADDED),
    "basic_gru": Case(basic, kind="basic_gru", input=GRID, init_hidden=None, batch_first=False),
    "basic_gru-stack": Case(basic, kind="basic_gru", named="param bias", init_hidden=GRID, **STACK),
    "basic_lstm": Case(
        basic, kind="basic_lstm", input=PADDED, init_hidden=None, init_cell=None, forget_bias=0.5
    ),
    "basic_lstm-stack": Case(basic, kind="basic_lstm", init_hidden=GRID, init_cell=GRID, **STACK),
    "basic_lstm-named": Case(
        basic, kind="basic_lstm", named="param", init_hidden=None, init_cell=None, **STACK
    ),
    "TrainingHelper": Case(decode_taught, x=PADDED, start=STATE, lengths=LENGTHS),
    "TrainingHelper-time_major": Case(
        decode_taught, x=GRID, start=STATE, lengths=LENGTHS, time_major=True, output_time_major=True
    ),
}
for mode in ("plain", "is_test", "impute_finished"):
    options = {} if mode == "plain" else {mode: True}
    tokens = given([0, 1, 2], "int64").batched()
    COMPOSED[f"BeamSearchDecoder-{mode}"] = Case(decode_beams, start=[STATE, STATE], **options)
    COMPOSED[f"GreedyEmbeddingHelper-{mode}"] = Case(
        decode_greedily, start=STATE, tokens=tokens, **options
    )
    for kind in ("BeamSearchDecoder", "GreedyEmbeddingHelper"):
        COMPOSED[f"{kind}-{mode}"].but(grad=False)
CASES.update({name: case.but(names=reasons.OTHER_STEPS) for name, case in COMPOSED.items()})
