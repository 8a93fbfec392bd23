"""Getting an unchanged script to run on refluid. Nothing here imports torch."""

from refluid.launch.aliases import restore_aliases
from refluid.launch.children import pass_on_to_children
from refluid.launch.offspring import watch_offspring
from refluid.launch.redirect import redirect_paddle
from refluid.launch.tracebacks import shorten_tracebacks

__all__ = ["install", "shorten_tracebacks"]


def install(old_aliases: bool = False) -> None:
    """From now on `import paddle` gives refluid, in this process and in those that it starts.

    `old_aliases` also restores names that other libraries have removed, such as `np.int`.
    """
    redirect_paddle()
    shorten_tracebacks()
    watch_offspring()
    pass_on_to_children(old_aliases)
    if old_aliases:
        restore_aliases()
