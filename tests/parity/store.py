"""The tables of cases, and what real Paddle gave for them: one gzipped JSON file for each table."""

import base64
import functools
import gzip
import importlib
import io
import json
import pathlib

import numpy as np

from parity.later import LATER

HERE = pathlib.Path(__file__).parent
TOPICS = sorted(path.stem for path in HERE.glob("cases/[!_]*.py"))


def table(topic):
    return importlib.import_module("parity.cases." + topic).CASES


def release(topic, name):
    """The release of Paddle that a row is recorded from."""
    if not topic.startswith("v2_"):
        return "1.8.5"
    return "2.6.2" if f"{topic}/{name}" in LATER else "2.2.2"


def all_cases():
    """Maps "topic/name" to its Case."""
    return {f"{topic}/{name}": case for topic in TOPICS for name, case in table(topic).items()}


def _encode(array):
    data = base64.b64encode(np.ascontiguousarray(array).tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "bytes": data}


def _decode(found):
    if set(found) != {"dtype", "shape", "bytes"}:
        return found
    return np.frombuffer(base64.b64decode(found["bytes"]), found["dtype"]).reshape(found["shape"])


def _path(topic):
    return HERE / "recordings" / (topic + ".json.gz")


@functools.lru_cache(maxsize=None)
def recordings(topic):
    if not _path(topic).exists():
        return {}
    return json.loads(gzip.decompress(_path(topic).read_bytes()), object_hook=_decode)


def recording(key):
    topic, name = key.split("/", 1)
    return recordings(topic)[name]


def save(topic, records):
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as file:
        file.write(json.dumps(records, default=_encode, sort_keys=True).encode())
    _path(topic).write_bytes(packed.getvalue())
