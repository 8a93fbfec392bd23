import numpy as np
import pytest
from numpy.testing import assert_allclose

from refluid import fluid
from refluid.errors import ArgumentError, MissingValueError, RangeError, ShapeError

metrics = fluid.metrics


def two_columns(scores):
    return np.stack([1 - np.asarray(scores), scores], axis=1)


def test_precision_and_recall_gather_batches_until_reset():
    both = metrics.CompositeMetric()
    both.add_metric(metrics.Precision())
    both.add_metric(metrics.Recall())
    both.update(np.array([[0.9], [0.6], [0.1]]), np.array([[1], [0], [1]]))
    both.update(np.array([0.8, 0.2, 0.5]), np.array([1, 1, 1]))
    assert both.eval() == [2 / 3, 2 / 5]
    both.reset()
    assert both.eval() == [0, 0]


@pytest.mark.parametrize(
    ("make", "add"), [(metrics.Accuracy, "update"), (fluid.average.WeightedAverage, "add")]
)
def test_weighted_means(make, add):
    mean, weight = make(), np.array([1])
    getattr(mean, add)(np.array([1.0]), weight)
    getattr(mean, add)(0.5, 3)
    assert (mean.eval(), weight) == (0.625, 1)
    mean.reset()
    with pytest.raises(MissingValueError, match="no data"):
        mean.eval()


def test_chunks_and_edit_distances():
    chunks, distance = metrics.ChunkEvaluator(), metrics.EditDistance("distance")
    assert chunks.eval() == (0, 0, 0)
    for _ in range(2):
        chunks.update(np.array([4]), np.array([8]), np.array([2]))
        distance.update(np.array([[0.0], [3.0], [0.0], [2.0]]), np.array([4]))
    assert_allclose(np.ravel(chunks.eval()), [1 / 2, 1 / 4, 1 / 3])
    assert distance.eval() == (1.25, 0.5)
    assert distance.get_config()["states"]["total_distance"] == 10


def test_auc_is_the_chance_that_a_positive_outranks_a_negative():
    scores, labels = np.random.randint(0, 9, 60) / 8, np.random.randint(0, 2, (60, 1))
    auc = metrics.Auc("auc")
    auc.update(two_columns([1.0, 0.0]), np.array([0, 1]))
    auc.reset()
    for part in (slice(0, 25), slice(25, None)):
        auc.update(two_columns(scores[part]), labels[part])
    gaps = scores[labels[:, 0] == 1, None] - scores[labels[:, 0] == 0]
    assert auc.eval() == pytest.approx((np.sign(gaps).mean() + 1) / 2)


def test_auc_honours_the_precision_recall_curve():
    auc = metrics.Auc("auc", curve="PR")
    auc.update(two_columns([0.9, 0.5, 0.1]), np.array([1, 0, 1]))
    assert auc.eval() == pytest.approx(0.5 * 1 + 0.5 * (1 / 2 + 2 / 3) / 2)


def test_mistakes_are_explained():
    with pytest.raises(ArgumentError, match="not the Variable"):
        metrics.Accuracy().update(fluid.data("x", [1]), 1)
    with pytest.raises(ShapeError, match="3 predictions for 2 labels"):
        metrics.Recall().update(np.ones(3), np.ones(2))
    with pytest.raises(RangeError, match="softmax"):
        metrics.Auc("auc").update(two_columns([-2.0]), np.ones(1))


def sequences(rows, lengths, dtype="int64"):
    data = np.array(rows, dtype).reshape(sum(lengths), -1)
    return fluid.create_lod_tensor(data, [lengths], fluid.CPUPlace())


def tags(name):
    return fluid.data(name, [None, 1], "int64", lod_level=1)


def test_edit_distance_evaluator_gathers_runs_of_a_test_clone(exe):
    evaluator = fluid.evaluator.EditDistance(tags("said"), tags("true"), ignored_tokens=[9])
    test = fluid.default_main_program().clone(for_test=True)
    exe.run(fluid.default_startup_program())
    true = sequences([1, 2, 3, 4], [2, 2])
    exe.run(test, {"said": sequences([1, 9, 2, 5], [3, 1]), "true": true})
    exe.run(test, {"said": true, "true": true})
    assert evaluator.eval(exe) == (0.25, 0.25)
    evaluator.reset(exe)
    exe.run(test, {"said": true, "true": true})
    assert evaluator.eval(exe) == (0, 0)


def test_chunk_evaluator(exe):
    evaluator = fluid.evaluator.ChunkEvaluator(tags("said"), tags("true"), "IOB", 1)
    evaluator.reset(exe)
    true = sequences([0, 1, 2, 0], [4])
    for said in (true, sequences([0, 2, 2, 2], [4])):
        exe.run(feed={"said": said, "true": true})
    assert [float(score) for score in evaluator.eval(exe)] == pytest.approx([2 / 3, 2 / 4, 4 / 7])


def test_detection_map_accumulates_until_reset(exe):
    found, box = (fluid.data(n, [None, w], lod_level=1) for n, w in (("found", 6), ("box", 4)))
    metric = metrics.DetectionMAP(found, tags("label"), box, class_num=2)
    exe.run(fluid.default_startup_program())
    truth = {"box": sequences([0, 0, 0.4, 0.4], [1], "float32"), "label": sequences([1], [1])}

    def run(*detection):
        feed = truth | {"found": sequences([1, *detection], [1], "float32")}
        return exe.run(feed=feed, fetch_list=metric.get_map_var())

    hit, miss = (0.5, 0, 0, 0.4, 0.4), (0.9, 0.5, 0.5, 0.9, 0.9)
    assert run(*miss) == [0, 0]
    assert run(*hit) == [1, 0.25]
    metric.reset(exe)
    assert run(*hit) == [1, 1]
