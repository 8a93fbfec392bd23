"""Loss scaling. Paddle has no half-precision products on a processor, so they are black-listed."""

import numpy as np

from parity.case import Case, fluid, normal

layers = fluid.layers


def scaled(overflowing=False, **options):
    def build(x):
        mixed = fluid.contrib.mixed_precision
        loss = layers.mean(layers.square(layers.fc(x, 2)))
        lists = mixed.AutoMixedPrecisionLists(custom_black_list={"mul"})
        optimizer = mixed.decorate(fluid.optimizer.Momentum(0.1, 0.9), lists, **options)
        optimizer.minimize(loss * float(np.float32(1e30)) if overflowing else loss)
        return loss

    return Case(build, x=normal(5, 4).but(grad=False)).but(steps=7)


CASES = {
    "fixed": scaled(init_loss_scaling=8.0, use_dynamic_loss_scaling=False),
    "growing": scaled(init_loss_scaling=8.0, incr_every_n_steps=2, incr_ratio=4.0),
    "shrinking": scaled(True, init_loss_scaling=2.0**60, decr_ratio=0.5),
}
