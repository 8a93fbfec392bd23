from parity import reasons
from parity.case import Case, given, normal, op, uniform

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def rnn(mode, layers=1, directions=1, lengths=None, **attrs):
    rows, cells, states = 2 * GATES[mode], layers * directions, 1 + (mode == "LSTM")
    widths = [3] * directions + [2 * directions] * (cells - directions)
    shapes = [(rows, n) for width in widths for n in (width, 2)] + [(rows,)] * 2 * cells
    attrs.update(
        mode=mode, input_size=3, hidden_size=2, num_layers=layers, is_bidirec=directions == 2
    )
    outputs = {
        "Out": "float32",
        "State": ["float32"] * states,
        "Reserve": None,
        "DropoutState": None,
    }
    return Case(
        op("rnn", outputs, attrs),
        Input=normal(4, 3, 3),
        PreState=[normal(cells, 3, 2)] * states,
        WeightList=[uniform(*shape, low=-0.9) for shape in shapes],
        **({"SequenceLength": given(lengths, "int32")} if lengths else {}),
    )


def viterbi(edges):
    outputs = {"Scores": "float32", "Path": "int64"}
    return Case(
        op("viterbi_decode", outputs, {"include_bos_eos_tag": edges}),
        Input=normal(4, 6, 5),
        Transition=normal(5, 5),
        Length=given([5, 1, 3, 2], "int64"),
    ).but(grad=False, shapes=reasons.UNDECLARED)


CASES = {"viterbi_decode": viterbi(False), "viterbi_decode-edges": viterbi(True)}
for mode in GATES:
    CASES[mode] = rnn(mode)
    CASES[f"{mode}-lengths"] = rnn(mode, 2, 1, [2, 4, 1])
    # Paddle's gradient is wrong for the backward direction over padding.
    CASES[f"{mode}-both-ways"] = rnn(mode, 2, 2, [2, 4, 1]).but(grad=False)
CASES["LSTM-test"] = rnn("LSTM", 2, 2, dropout_prob=0.5, is_test=True).but(grad=False)
CASES["GRU-empty"] = rnn("GRU", 1, 2, [3, 0, 2]).but(grad=False)
