"""Python imports this on starting, in a child of a process that uses refluid.

Any Python may come here, however old, and only those of refluid's own environment are changed.
"""

import os
import sys


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The one that this hides, if there is one.
    except ImportError:
        sys.modules[__name__] = this
    if os.environ.get("REFLUID_PREFIX") == sys.prefix:
        import refluid

        refluid.install(old_aliases="REFLUID_ALIASES" in os.environ)


_start()
