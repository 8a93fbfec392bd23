import numpy as np
import pytest
from paddle import fluid, static
from paddle.fluid.contrib import sparsity

WEIGHT = np.random.RandomState(0).randn(6, 2, 1, 5)


@pytest.mark.parametrize("algorithm", sparsity.MaskAlgo)
def test_a_mask_passes_its_check(algorithm):
    check = sparsity.CheckMethod.get_checking_method(algorithm)
    masked = WEIGHT * sparsity.create_mask(WEIGHT, algorithm)
    assert sparsity.check_sparsity(masked, check) and not sparsity.check_sparsity(WEIGHT, check)
    assert 0.4 < sparsity.calculate_density(masked) < 0.75


def test_masks_keep_the_largest():
    sizes = np.array([[2, -8, 9, 9], [9, 1, 3, 9], [5, 6, 3, 9], [2, 4, 6, 9]])
    assert sparsity.get_mask_1d(sizes, 2, 4)[:2].tolist() == [[0, 0, 1, 1], [1, 0, 0, 1]]
    greedy, best = sparsity.get_mask_2d_greedy(sizes, 2, 4), sparsity.get_mask_2d_best(sizes, 2, 4)
    assert (abs(sizes) * best).sum() == 61 > (abs(sizes) * greedy).sum()


def test_pruned_weights_stay_zero_in_training(exe):
    x, program = fluid.data("x", [None, 4]), fluid.default_main_program()
    loss = fluid.layers.mean(fluid.layers.fc(fluid.layers.fc(x, 4), 4, name="dense_fc"))
    static.sparsity.set_excluded_layers(program, ["fc"])
    static.sparsity.reset_excluded_layers()
    static.sparsity.set_excluded_layers(program, ["dense"])
    static.sparsity.decorate(fluid.optimizer.SGD(0.1)).minimize(loss)
    exe.run(fluid.default_startup_program())
    ((name, mask),) = static.sparsity.prune_model().items()
    exe.run(feed={"x": np.ones([2, 4], "float32")})
    weight = np.array(program.global_block().var(name).get_value())
    assert name == "fc_0.w_0" and mask.sum(0).tolist() == [2] * 4
    assert np.array_equal(weight != 0, mask)
