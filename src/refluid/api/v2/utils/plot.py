"""`paddle.utils.plot`."""

import importlib
import os
import sys

from refluid.errors import ArgumentError, listing

__all__ = ["Ploter"]


class Ploter:
    """Curves, one for each title, drawn with matplotlib. DISABLE_PLOT=True turns drawing off."""

    def __init__(self, *args: str) -> None:
        self.curves: dict[str, list[tuple[float, float]]] = {title: [] for title in args}

    def append(self, title: str, step: float, value: float) -> None:
        if title not in self.curves:
            raise ArgumentError(f"there is no curve `{title}`, only {listing(self.curves)}")
        self.curves[title].append((step, value))

    def plot(self, path: str | None = None) -> None:
        """Save the picture to `path`, or else show it in the notebook, if this is one."""
        if os.environ.get("DISABLE_PLOT") == "True" or (
            path is None and "IPython" not in sys.modules
        ):
            return
        pyplot = importlib.import_module("matplotlib.pyplot")
        figure, axes = pyplot.subplots()
        for title, points in self.curves.items():
            if points:
                axes.plot(*zip(*points, strict=True), label=title)
                axes.legend(loc="upper left")
        if path is None:
            display = importlib.import_module("IPython.display")
            display.clear_output(wait=True)
            display.display(figure)
        else:
            figure.savefig(path)
        pyplot.close(figure)

    def reset(self) -> None:
        for points in self.curves.values():
            points.clear()
