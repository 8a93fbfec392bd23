"""The steps of a training run, with a progress bar and checkpoints."""

from argparse import Namespace
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

STEPS_BETWEEN_CHECKPOINTS = 100


def training_steps(
    flags: Namespace, name: str, *, save: Callable[[str], object], load: Callable[[str], object]
) -> Iterator[tuple[np.random.Generator, Callable[..., None]]]:
    """Yield, for each step, its random generator and a function that shows `loss=...` on the bar.

    `save` and `load` get a checkpoint's path, without a suffix. The generator depends only on the
    seed and the step, so a resumed run draws the batches that an unbroken run would.
    """
    folder = flags.out / "checkpoints" / name
    folder.mkdir(parents=True, exist_ok=True)
    latest, done = folder / "latest", 0
    if flags.resume and latest.exists():
        done = int(latest.read_text())
        load(str(folder / f"step_{done}"))
        print(f"{name}: resumed after step {done}")
    with tqdm(desc=name, initial=done, total=max(done, flags.steps), unit="step") as bar:

        def show(**values: float) -> None:
            bar.set_postfix(values, refresh=False)

        for step in range(done + 1, flags.steps + 1):
            yield np.random.default_rng([flags.seed, step]), show
            bar.update()
            if step % STEPS_BETWEEN_CHECKPOINTS == 0 or step == flags.steps:
                save(str(folder / f"step_{step}"))
                # Named only once it is whole, so an interrupted run keeps the one before.
                (folder / "next").write_text(str(step))
                (folder / "next").replace(latest)
                for file in list(folder.glob("step_*")):
                    if not file.name.startswith(f"step_{step}."):
                        file.unlink()


def batches(count: int, size: int) -> list[NDArray[np.intp]]:
    """The indices 0 to `count`, in order, at most `size` at a time."""
    return np.split(np.arange(count), range(size, count, size))
