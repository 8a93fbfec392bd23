"""Where Paddle's gradient is wrong, against finite differences."""

import numpy as np

from refluid import fluid


def test_deformable_pooling_over_oblong_parts_has_the_true_gradient(exe):
    random = np.random.default_rng(0)
    image, shifts = fluid.data("image", [1, 2, 8, 8]), fluid.data("shifts", [1, 2, 2, 3])
    shifts.stop_gradient = False
    rois = fluid.data("rois", [None, 4], lod_level=1)
    pooled = fluid.layers.deformable_roi_pooling(
        image, rois, shifts, pooled_height=2, pooled_width=3, part_size=[2, 3], sample_per_part=2
    )
    loss = fluid.layers.reduce_sum(pooled)
    (gradient,) = fluid.gradients(loss, shifts)
    feed = {
        "image": random.normal(size=(1, 2, 8, 8)).astype("float32"),
        "rois": fluid.create_lod_tensor(np.float32([[2, 2, 6, 6]]), [[1]], fluid.CPUPlace()),
    }

    def at(point):
        return exe.run(feed=feed | {"shifts": point.astype("float32")}, fetch_list=[loss, gradient])

    point, direction = random.normal(size=(2, 1, 2, 2, 3))
    slope = (at(point + 0.002 * direction)[0] - at(point - 0.002 * direction)[0]) / 0.004
    assert abs(slope) > 0.1
    np.testing.assert_allclose((at(point)[1] * direction).sum(), slope, atol=5e-3)
