"""What the launcher starts: one worker, which takes its place in the job and runs the script."""

import contextlib
import json
import os
import sys

from refluid.distributed.data_parallel import watch_backward_passes
from refluid.distributed.launcher import LOST_CONTACT, Cluster
from refluid.launch import install
from refluid.launch.script import run_main
from refluid.ops.collective import world
from refluid.runtime.profiler import profiler


def take_place(cluster: Cluster, local_rank: int) -> None:
    os.environ.update(cluster.variables(local_rank))
    if log := cluster.log(local_rank):
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)


def main() -> int:
    cluster, script, args, is_module, trace = json.loads(os.environ.pop("REFLUID_JOB"))
    take_place(Cluster(**cluster), int(os.environ["LOCAL_RANK"]))
    install(old_aliases=True)
    if "REFLUID_NPROC" in os.environ:
        watch_backward_passes()
    with (
        profiler("All", "total", trace) if trace and not world.rank() else contextlib.nullcontext()
    ):
        code = run_main(script, args, is_module)
    return LOST_CONTACT if code and world.lost_contact else code


if __name__ == "__main__":
    sys.exit(main())
