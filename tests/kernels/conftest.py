import pytest
import torch

from refluid import kernels


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr("refluid.kernels.compiler.threads._WORK_PER_PART", 1)
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)


@pytest.fixture
def open_gates():
    with kernels.open_gates():
        yield
