"""train.py HOW FOLDER: each worker trains on its share of every batch, and saves its weights."""

import os
import signal
import sys

import numpy as np
import paddle
import paddle.fluid as fluid
from paddle.fluid.incubate.fleet.base import role_maker
from paddle.fluid.incubate.fleet.collective import DistributedStrategy, TrainStatus, fleet


def build():
    words = fluid.layers.embedding(fluid.data("ids", [None, 1], "int64"), [30, 4], is_sparse=True)
    hidden = fluid.layers.fc([words, fluid.data("x", [None, 3])], 5, act="tanh")
    return fluid.layers.mean(fluid.layers.square(fluid.layers.fc(hidden, 1) - 1))


def train(how, folder):
    rank, count = paddle.distributed.get_rank(), paddle.distributed.get_world_size()
    fluid.default_startup_program().random_seed = 1 + rank
    loss = build()
    clip = fluid.clip.GradientClipByGlobalNorm(0.5)
    optimizer, program = fluid.optimizer.Momentum(0.1, 0.9, grad_clip=clip), None
    if how != "plain":
        fleet.init(role_maker.PaddleCloudRoleMaker(is_collective=True))
        optimizer = fleet.distributed_optimizer(optimizer, DistributedStrategy())
    optimizer.minimize(loss)
    program = fluid.default_main_program() if how == "plain" else fleet.main_program
    exe, rng = fluid.Executor(fluid.CPUPlace()), np.random.RandomState(0)
    exe.run(fluid.default_startup_program())
    for step in range(4):
        batch = {"ids": rng.randint(0, 30, (8, 1)), "x": rng.rand(8, 3).astype("float32")}
        if how == "dying" and (rank, step) == (1, 2):
            fleet.barrier_worker()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        elif how == "dying" and step == 2:
            fleet.barrier_worker()
        feed = {name: values[rank::count] for name, values in batch.items()}
        exe.run(program, feed, [loss] if rank == 0 and step % 2 else [])
        if how == "dying":
            fleet.save_check_point(exe, folder, TrainStatus(step))
    weights = {
        p.name: np.array(fluid.global_scope().find_var(p.name).get_tensor())
        for p in program.all_parameters()
    }
    np.savez(os.path.join(folder, f"{rank}-of-{count}"), **weights)


if __name__ == "__main__":
    train(*sys.argv[1:])
