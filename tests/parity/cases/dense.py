from parity.case import Case, normal, op, ragged

CASES = {
    "fc": Case("fc", input=normal(3, 4).batched(), size=2),
    "fc-act": Case("fc", input=normal(2, 3, 2), size=3, act="tanh", name="head"),
    "fc-rows": Case("fc", input=normal(2, 3, 4), size=2, num_flatten_dims=2, bias_attr=False),
    "fc-two-inputs": Case("fc", input=[ragged([2, 0, 1]), ragged([2, 0, 1], width=2)], size=2),
    "mul": Case(op("mul", attrs={"y_num_col_dims": 2}), X=normal(3, 4), Y=normal(2, 2, 3)),
}
