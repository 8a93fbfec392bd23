"""Writes docs/compatibility.md from the code: python tests/surface/compatibility.py"""

import collections
import pathlib
import sys
import textwrap

if __name__ == "__main__":
    sys.path[0] = str(pathlib.Path(__file__).parents[1])

from refluid.paddle._missing import NOT_SUPPORTED
from surface.public import APIS, offered, operators

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "compatibility.md"
INTRODUCTION = """\
# Compatibility

This page lists what refluid has of Paddle. To learn whether one script, project or saved model
will run, use `refluid check PATH`. [Differences](differences.md) lists where refluid behaves
otherwise on purpose.

| Command | `paddle.__version__` | Starts in |
|---|---|---|
| `refluid run script.py` | 1.8.5, with the spellings of 1.5 to 1.7 too | static mode |
| `refluid run --api 2 script.py` | 2.2 | imperative mode |

The names of both APIs are there under either command. Deeper import paths of the same objects,
such as `paddle.fluid.layers.nn.fc`, work too.

<!-- Generated: python tests/surface/compatibility.py -->
"""


def _listing(title, names):
    words = textwrap.fill(", ".join(f"`{name}`" for name in names), 100)
    return f"### {title} ({len(names)})\n\n{words}\n"


def _sections():
    yield INTRODUCTION
    yield "## Not supported\n\nUsing one raises an error that gives this advice.\n"
    rows = (f"| {feature} | {instead} |" for feature, instead, *_ in NOT_SUPPORTED)
    yield "\n".join(["| Feature | Instead |", "|---|---|", *rows, ""])
    for api, modules in APIS.items():
        yield f"## {api}\n"
        yield from (_listing(f"`{path}`", offered(path)) for path in modules if offered(path))
    yield "## Operators\n\nA saved model runs if it holds only these types.\n"
    topics = collections.defaultdict(list)
    for name, definition in operators().items():
        topics[topic_of(definition)].append(name)
    yield from (_listing(topic, topics[topic]) for topic in sorted(topics))


def topic_of(definition):
    """The folder of `refluid.ops` that holds the kernel."""
    _, package, *inner = definition.kernel.__module__.split(".")
    return inner[0] if package == "ops" and len(inner) > 1 else "other"


def page():
    return "\n".join(_sections())


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
