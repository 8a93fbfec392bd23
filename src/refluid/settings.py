"""What the environment says to more than one package. Each is read anew: scripts change them."""

import os


def is_api_2() -> bool:
    """Whether Paddle 2's behaviour is wanted where it differs from Fluid's: `--api 2`."""
    return os.environ.get("REFLUID_API") == "2"


def cpu_stands_in() -> bool:
    """Under `--cpu` a script sees one CUDA device, which is the CPU."""
    return os.environ.get("REFLUID_CPU") == "1"


def selected_gpus() -> list[int]:
    """The GPUs that a launcher, or the user, has given this process. Empty if nobody chose."""
    listed = os.environ.get("FLAGS_selected_gpus", "")  # noqa: SIM112
    return [int(index) for index in listed.split(",") if index]
