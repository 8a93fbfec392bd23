"""`python -m paddle.distributed.launch`, with the options of Fluid's and of Paddle 2's."""

import argparse
import os
import socket
import sys
from collections.abc import Sequence

from refluid.distributed.launcher import Cluster, run_job, visible_gpus
from refluid.distributed.roles import no_servers
from refluid.errors import ArgumentError, RefluidError


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "paddle.distributed.launch", description="Start a job's workers on this machine."
    )
    add = parser.add_argument
    add("--nproc_per_node", type=int, help="workers on each machine; by default one for each GPU")
    add("--gpus", "--selected_gpus", type=_items, default=[], help="such as 0,1,2,3")
    add("--ips", "--cluster_node_ips", type=_items, default=["127.0.0.1"], help="all machines")
    add("--node_ip", "--host", help="which of them this is")
    add("--started_port", type=int, help="the port of the first machine, where the workers meet")
    add("--log_dir", help="a folder for each worker's output, as workerlog.N")
    add(
        "--use_paddlecloud",
        action="store_true",
        help="read the machines from PADDLE_TRAINERS and POD_IP",
    )
    add("--servers", "--server_num", help=argparse.SUPPRESS)
    add(
        "--print_config",
        "--log_level",
        "--backend",
        "--run_mode",
        dest="unused",
        help=argparse.SUPPRESS,
    )
    add("training_script")
    add("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _is_own(address: str) -> bool:
    try:
        socket.create_server((address, 0)).close()
    except OSError:
        return False
    return True


def _gpus(chosen: Sequence[str]) -> list[str]:
    """Paddle's launcher takes the machine's numbers, and a worker needs those among the visible."""
    present, visible = visible_gpus(), _items(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
    if not (present and chosen):
        return present
    if absent := [gpu for gpu in chosen if gpu not in (visible or present)]:
        raise ArgumentError(f"GPU {absent[0]} is not among {', '.join(visible or present)}")
    return [str((visible or present).index(gpu)) for gpu in chosen]


def read_cluster(options: argparse.Namespace) -> Cluster:
    if options.servers:
        raise no_servers()
    machines, own = options.ips, options.node_ip
    if options.use_paddlecloud:
        machines, own = _items(os.environ.get("PADDLE_TRAINERS", "")), os.environ.get("POD_IP")
    own = own or next(filter(_is_own, machines), None)
    if own not in machines:
        raise ArgumentError(
            f"this machine{f', {own},' if own else ''} is not among {', '.join(machines)}",
            fix="list all machines in --ips, and say which one this is with --node_ip",
        )
    gpus = _gpus(options.gpus)
    count = (
        len(options.gpus or gpus) or 1 if options.nproc_per_node is None else options.nproc_per_node
    )
    return Cluster(
        count, machines, machines.index(own), options.started_port, gpus, options.log_dir
    )


def launch() -> None:
    options = _parser().parse_args()
    try:
        run_job(read_cluster(options), options.training_script, options.training_script_args)
    except RefluidError as error:
        sys.exit(f"{type(error).__name__}: {error}")
