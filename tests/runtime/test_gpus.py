"""What the Executor does about GPUs, on pretend ones."""

import numpy as np
import pytest
import torch
from fixtures.pretend_gpus import PretendGPUs

from refluid import fluid
from refluid.errors import DeviceError

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available(), reason="they would be mistaken for real ones"
)
RNG = np.random.RandomState(0)
FEED = {"x": RNG.rand(6, 3).astype("float32"), "ids": RNG.randint(0, 9, (6, 1))}


@pytest.fixture
def gpus(monkeypatch):
    with PretendGPUs(monkeypatch) as pretended:
        yield pretended


def build():
    words = fluid.layers.embedding(fluid.data("ids", [None, 1], "int64"), [9, 2], is_sparse=True)
    loss = fluid.layers.mean(fluid.layers.fc([fluid.data("x", [None, 3]), words], 4, act="tanh"))
    fluid.optimizer.Momentum(0.1, 0.9).minimize(loss)
    fluid.Executor(fluid.CPUPlace()).run(fluid.default_startup_program())
    return loss


def weights():
    parameters = fluid.default_main_program().all_parameters()
    return [fluid.global_scope().find_var(p.name).get_tensor() for p in parameters]


def test_without_a_gpu_the_error_names_the_way_out(monkeypatch):
    monkeypatch.delenv("REFLUID_CPU", raising=False)
    with pytest.raises(DeviceError, match="--cpu"):
        fluid.CUDAPlace(0)


def test_the_pretend_gpus_refuse_what_cuda_refuses(gpus):
    first, second = (torch.ones(2, device=torch.device("cuda", index)) for index in (0, 1))
    for mistake in (
        lambda: first + torch.ones(2),
        lambda: first + second,
        lambda: torch.ones(2)[first.long()],
    ):
        with pytest.raises(RuntimeError, match="expected all tensors"):
            mistake()
    assert (first + second.to(first.device)).cpu().numpy().tolist() == [2, 2]


def test_two_gpus_give_the_weights_of_the_processor(gpus):
    loss, found = build(), []
    start = {n: np.array(cell.get_tensor()) for n, cell in fluid.global_scope().cells.items()}
    parallel = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(loss.name)
    for place, program, count in ((fluid.CPUPlace(), None, 1), (fluid.CUDAPlace(0), parallel, 2)):
        for name, value in start.items():
            fluid.global_scope().find_var(name).get_tensor().set(value, fluid.CPUPlace())
        for _ in range(3):
            assert fluid.Executor(place).run(program, FEED, [loss])[0].shape == (count,)
        found.append(np.concatenate([np.ravel(weight) for weight in weights()]))
    assert all(weight._place() == fluid.CUDAPlace(0) for weight in weights())
    np.testing.assert_allclose(*found, atol=1e-6)


def test_the_processor_takes_over_weights_from_a_gpu(gpus):
    loss = build()
    places = fluid.CUDAPlace(1), fluid.CPUPlace()
    first, second = (fluid.Executor(place).run(feed=FEED, fetch_list=[loss])[0] for place in places)
    assert second < first and weights()[0]._place() == fluid.CPUPlace()


def test_feeds_are_pinned_and_a_step_waits_only_for_its_learning_rate(gpus):
    x = fluid.layers.conv2d(fluid.data("image", [None, 1, 4, 4]), 2, 3)
    x = fluid.layers.fc(fluid.layers.batch_norm(x, act="relu"), 3, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(x, fluid.data("label", [None, 1], "int64")))
    fluid.optimizer.Momentum(0.1, 0.9, grad_clip=fluid.clip.GradientClipByGlobalNorm(1)).minimize(
        loss
    )
    exe = fluid.Executor(fluid.CUDAPlace(0))
    exe.run(fluid.default_startup_program())
    gpus.waits.clear()
    exe.run(feed={"image": np.ones((2, 1, 4, 4), "float32"), "label": np.ones((2, 1), "int64")})
    assert (gpus.waits, gpus.unpinned_copies) == (["item"], 0)


def test_a_loader_pins_as_it_reads_ahead(gpus):
    loader = fluid.io.DataLoader.from_generator([fluid.data("x", [None, 3])], capacity=2)
    loader.set_batch_generator(lambda: iter([[FEED["x"]]]), fluid.CUDAPlace(0))
    ((tensor,),) = loader._source()  # The pretence holds in this thread only.
    assert tensor.data.is_pinned()
