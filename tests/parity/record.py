"""Records what real Paddle gives for tables of parity cases.

    PADDLE_PYTHON tests/parity/record.py TOPIC... [--only TEXT]

PADDLE_PYTHON has Paddle 1.8.5, or 2.2.2 for a topic whose name starts with `v2_`. The rows that
later.py lists are recorded by a second run, with Paddle 2.6.2.
"""

import argparse
import os
import re
import sys
import warnings

sys.path[0] = os.path.dirname(sys.path[0])

import numpy as np
import paddle

from parity import store


def forward_program(case):
    """The graph as Paddle builds it, so that refluid is also tested on Paddle's own operators."""
    with case.built() as (main, _, _):
        for block in main.blocks:
            for op in block.ops:
                op.desc.remove_attr("op_callstack")
        return np.frombuffer(main.desc.serialize_to_string(), "uint8")


def record(topic, only):
    cases, failed = store.table(topic), 0
    wanted = {name: store.release(topic, name) for name in cases}
    if paddle.__version__ not in wanted.values() or "refluid" in sys.modules:
        sys.exit(
            f"{topic} is recorded from real Paddle {' and '.join(sorted(set(wanted.values())))}"
        )
    records = {name: old for name, old in store.recordings(topic).items() if name in cases}
    for name, case in cases.items():
        if only in name and wanted[name] == paddle.__version__:
            try:
                records[name] = dict(case.run(), program=forward_program(case))
            except Exception as error:
                summary = re.split(r"Error Message Summary|\n\n    (?=\w+Error)", str(error))[
                    -1
                ].strip(":-\n ")
                print(f"Paddle fails {topic}/{name}: {type(error).__name__}: {summary[:400]}")
                records.pop(name, None)
                failed += 1
    store.save(topic, records)
    print(f"{topic}: {len(records)} recorded, {failed} failed")
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="+", choices=store.TOPICS, metavar="TOPIC")
    parser.add_argument("--only", default="", help="record just the cases whose names hold this")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    getattr(paddle, "enable_static", lambda: None)()
    sys.exit(1 if sum(record(topic, args.only) for topic in args.topics) else 0)
