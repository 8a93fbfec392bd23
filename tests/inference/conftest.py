import itertools

import pytest

from refluid import fluid


@pytest.fixture
def save(exe, tmp_path):
    """Saves what computes some targets from the default program's inputs, and gives the folder."""
    numbers = itertools.count()

    def saving(*targets, **options):
        exe.run(fluid.default_startup_program())
        feeds = [v.name for v in fluid.default_main_program().list_vars() if v.is_data]
        folder = str(tmp_path / f"model{next(numbers)}")
        fluid.io.save_inference_model(folder, feeds, list(targets), exe, **options)
        return folder

    return saving
