from parity.case import Case, normal, op, ragged

LENGTHS = [3, 1, 4, 3]


def state(width=3, rows=4):
    return normal(rows, width).batched()


def lstm(lengths=LENGTHS, **arguments):
    return Case("dynamic_lstm", input=ragged(lengths, width=12), size=12, **arguments)


def lstmp(**arguments):
    return Case("dynamic_lstmp", input=ragged(LENGTHS, width=12), size=12, proj_size=2, **arguments)


def gru(lengths=LENGTHS, **arguments):
    return Case("dynamic_gru", input=ragged(lengths, width=9), size=3, **arguments)


def hidden_only(case):
    """Fluid drops a gradient that reaches an LSTM through its cell states."""
    layer = case._function

    def build(**arguments):
        hidden, cell = layer()(**arguments)
        cell.stop_gradient = True
        return hidden, cell

    return Case(build, **case.arguments)


CASES = {
    "lstm": lstm(),
    "lstm-reverse": lstm(is_reverse=True, h_0=state(), c_0=state()),
    "lstm-no-peepholes": lstm(use_peepholes=False),
    "lstm-empty": lstm([2, 0, 3]),
    "lstm-activations": lstm(
        gate_activation="tanh", cell_activation="identity", candidate_activation="relu"
    ),
    "lstmp": lstmp(),
    "lstmp-states": lstmp(
        is_reverse=True, use_peepholes=False, h_0=state(2), c_0=state(), proj_activation="identity"
    ),
    "lstmp-activation": lstmp(proj_activation="sigmoid", cell_activation="sigmoid"),
}
CASES = {name: hidden_only(case) for name, case in CASES.items()}
CASES.update(
    {
        "lstmp-clip": lstmp(cell_clip=0.4, proj_clip=0.1).but(grad=False),
        "gru": gru(),
        "gru-reverse": gru(is_reverse=True, h_0=state()),
        "gru-origin": gru(origin_mode=True, h_0=state(), bias_attr=False),
        "gru-empty": gru([2, 0, 3]),
        "gru-relu": gru(candidate_activation="relu"),
        "gru-activations": gru(gate_activation="tanh", candidate_activation="identity"),
        "gru_unit": Case("gru_unit", input=state(9), hidden=state(), size=9).but(grad=False),
        "gru_unit-origin": Case(
            "gru_unit", input=state(9), hidden=state(), size=9, origin_mode=True
        ).but(grad=False),
        "gru_unit-gradient": Case(
            op(
                "gru_unit",
                {"Hidden": "float32", "Gate": None, "ResetHiddenPrev": None},
                {"activation": 3},
            ),
            Input=state(9),
            HiddenPrev=state(),
            Weight=normal(3, 9),
            Bias=normal(1, 9),
        ),
    }
)
CASES["lstm_unit"] = Case(
    "lstm_unit", x_t=state(2), hidden_t_prev=state(), cell_t_prev=state(), forget_bias=0.5
)
