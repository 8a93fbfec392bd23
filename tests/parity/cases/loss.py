from parity.case import Case, given, integers, normal, ragged, uniform

LABELS = integers(4, 1, high=3).batched()
SOME_IGNORED = given([[0], [-1], [2], [-1]], "int64")
SOFT = given([[0.2, 0.8, 0], [1, 0, 0], [0.3, 0.3, 0.4], [0, 0.5, 0.5]]).but(grad=False)
SCORES, PROBABILITIES = normal(4, 3).batched(), uniform(4, 3).batched()
BINARY = given([[0, 1, 0.3], [1, -1, 0], [-1, -1, 1], [0, 0, 1]]).but(grad=False)

CASES = {
    "cross_entropy": Case("cross_entropy", input=PROBABILITIES, label=LABELS),
    "cross_entropy-ignored": Case(
        "cross_entropy", input=PROBABILITIES, label=SOME_IGNORED, ignore_index=-1
    ),
    "cross_entropy-soft": Case("cross_entropy", input=PROBABILITIES, label=SOFT, soft_label=True),
    "cross_entropy-flat_labels": Case(
        "cross_entropy", input=uniform(2, 3, 5), label=integers(2, 3)
    ),
    "cross_entropy-lod": Case("cross_entropy", input=ragged([1, 3], of=uniform), label=LABELS),
    "cross_entropy-zero": Case(
        "cross_entropy", input=given([[0, 1]]), label=given([[0]], "int64")
    ).but(grad=False),
    "softmax_with_cross_entropy": Case(
        "softmax_with_cross_entropy", logits=ragged([1, 3]), label=LABELS
    ),
    "softmax_with_cross_entropy-softmax": Case(
        "softmax_with_cross_entropy", logits=SCORES, label=LABELS, return_softmax=True
    ).but(grad=False),
    "softmax_with_cross_entropy-soft": Case(
        "softmax_with_cross_entropy", logits=SCORES, label=SOFT, soft_label=True
    ),
    "softmax_with_cross_entropy-ignored": Case(
        "softmax_with_cross_entropy",
        logits=SCORES,
        label=given([[0], [1], [2], [1]], "int64"),
        ignore_index=1,
    ).but(grad=False),
    "softmax_with_cross_entropy-axis": Case(
        "softmax_with_cross_entropy", logits=normal(2, 5, 3), label=integers(2, 1, 3), axis=1
    ),
    "sigmoid_cross_entropy_with_logits": Case(
        "sigmoid_cross_entropy_with_logits", x=SCORES, label=SOFT
    ),
    "sigmoid_cross_entropy_with_logits-normalized": Case(
        "sigmoid_cross_entropy_with_logits", x=SCORES, label=BINARY, ignore_index=-1, normalize=True
    ),
    "square_error_cost": Case("square_error_cost", input=SCORES, label=SCORES),
    "smooth_l1": Case("smooth_l1", x=ragged([1, 3]), y=SCORES),
    "smooth_l1-weighed": Case(
        "smooth_l1",
        x=normal(2, 3, 2),
        y=normal(2, 3, 2),
        inside_weight=uniform(2, 3, 2),
        outside_weight=uniform(2, 3, 2),
        sigma=2.0,
    ),
    "cos_sim": Case("cos_sim", X=ragged([1, 3]), Y=SCORES),
    "cos_sim-one_row": Case("cos_sim", X=SCORES, Y=normal(1, 3)),
    "accuracy": Case("accuracy", input=SCORES, label=LABELS).but(grad=False),
    "accuracy-top2": Case("accuracy", input=normal(8, 5), label=integers(8, 1), k=2).but(
        grad=False
    ),
}
