import multiprocessing

import pytest

from refluid.data.workers import METHODS


@pytest.fixture(params=METHODS)
def worker_method(request, monkeypatch):
    if request.param not in ("thread", *multiprocessing.get_all_start_methods()):
        pytest.skip("this system cannot fork")
    monkeypatch.setenv("REFLUID_WORKERS", request.param)
    return request.param
