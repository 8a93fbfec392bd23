import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("options", "code", "advice"),
    [
        ([], "paddle.ones([2]).cpu()", "start the script with `refluid run --api 2`"),
        (["--api", "2"], "paddle.fluid.data('x', [2]) + 1", "drop `--api 2`"),
        (["--api", "2"], "paddle.ones([2]).nope", None),
    ],
)
def test_a_failed_script_is_told_which_api_it_needs(tmp_path, options, code, advice):
    (tmp_path / "a.py").write_text(f"import paddle\n{code}\n")
    command = [sys.executable, "-m", "refluid", "run", *options, tmp_path / "a.py"]
    job = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert job.returncode == 1
    assert advice in job.stderr if advice else "--api" not in job.stderr
