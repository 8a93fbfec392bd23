from parity import reasons
from parity.case import Case, fluid, given, integers, normal, op, ragged, uniform

LABELS = integers(4, 1, high=3).batched()
SOME_IGNORED = given([[0], [-1], [2], [-1]], "int64")
SOFT = given([[0.2, 0.8, 0], [1, 0, 0], [0.3, 0.3, 0.4], [0, 0.5, 0.5]]).but(grad=False)
SCORES, PROBABILITIES = normal(4, 3).batched(), uniform(4, 3).batched()
BINARY = given([[0, 1, 0.3], [1, -1, 0], [-1, -1, 1], [0, 0, 1]]).but(grad=False)

COLUMN = normal(4, 1).batched()
CLICKS = given([[1], [0], [0], [1], [1], [0]], "int64")


def auc(**arguments):
    overall, recent, _ = fluid.layers.auc(num_thresholds=7, **arguments)
    return overall, recent


def nll(label, **attrs):
    outputs = {"Out": "float32", "Total_weight": None}
    return Case(
        op("nll_loss", outputs, attrs),
        X=SCORES,
        Label=given(label, "int64"),
        Weight=uniform(3).but(grad=False),
    )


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
    "mse_loss": Case("mse_loss", input=SCORES, label=SCORES),
    "huber_loss": Case("huber_loss", input=SCORES, label=SCORES, delta=0.8),
    "log_loss": Case("log_loss", input=uniform(4, 1).batched(), label=uniform(4, 1), epsilon=0.01),
    "kldiv_loss": Case("kldiv_loss", x=SCORES, target=SOFT),
    "kldiv_loss-batchmean": Case("kldiv_loss", x=SCORES, target=SOFT, reduction="batchmean"),
    "kldiv_loss-sum": Case("kldiv_loss", x=SCORES, target=SOFT, reduction="sum"),
    "kldiv_loss-none": Case("kldiv_loss", x=SCORES, target=BINARY, reduction="none"),
    "bpr_loss": Case("bpr_loss", input=SCORES, label=LABELS),
    "rank_loss": Case("rank_loss", label=uniform(4, 1).batched(), left=COLUMN, right=COLUMN),
    "margin_rank_loss": Case(
        "margin_rank_loss",
        label=given([[1], [-1], [1], [-1]]).batched(),
        left=COLUMN,
        right=COLUMN,
        margin=0.5,
    ),
    "npair_loss": Case(
        "npair_loss",
        anchor=normal(4, 3),
        positive=normal(4, 3),
        labels=given([1, 2, 1, 0]).but(grad=False),
        l2_reg=0.1,
    ).but(names=reasons.OTHER_STEPS),
    "dice_loss": Case("dice_loss", input=PROBABILITIES, label=LABELS),
    "center_loss": Case(
        "center_loss",
        input=SCORES,
        label=LABELS,
        num_classes=3,
        alpha=0.3,
        param_attr="centers",
        update_center=False,
    ),
    "center_loss-steps": Case(
        "center_loss", input=SCORES, label=LABELS, num_classes=4, alpha=0.3, param_attr="centers"
    ).but(steps=2),
    "teacher_student_sigmoid_loss": Case(
        "teacher_student_sigmoid_loss",
        input=given([[0.3], [-1], [2], [0.5], [4]]),
        label=given([[-2], [-1], [0.4], [1.7], [0.2]]).but(grad=False),
        soft_max_up_bound=3.0,
    ).but(names=reasons.UNNAMED),
    "label_smooth": Case("label_smooth", label=SOFT, epsilon=0.2),
    "label_smooth-prior": Case(
        "label_smooth", label=SOFT, prior_dist=uniform(1, 3).but(grad=False)
    ),
    "sampled_softmax_with_cross_entropy": Case(
        "sampled_softmax_with_cross_entropy",
        logits=normal(2, 6),
        label=given([[1], [4]], "int64"),
        num_samples=3,
        use_customized_samples=True,
        customized_samples=given([[1, 0, 1, 5], [4, 0, 1, 5]], "int64"),
        customized_probabilities=uniform(2, 4).but(grad=False),
    ),
    "bce_loss": Case(op("bce_loss"), X=PROBABILITIES, Label=SOFT),
    "nll_loss": nll([0, 2, 1, 2], ignore_index=1),
    "nll_loss-none": nll([0, 2, 1, 2], reduction="none"),
    "auc": Case(auc, input=uniform(6, 2), label=CLICKS).but(steps=2),
    "auc-sliding": Case(auc, input=uniform(6, 1), label=CLICKS, slide_steps=2).but(steps=3),
    "mean_iou": Case(
        "mean_iou",
        input=integers(3, 4, high=4, dtype="int32"),
        label=integers(3, 4, high=3, dtype="int32"),
        num_classes=5,
    ),
}
