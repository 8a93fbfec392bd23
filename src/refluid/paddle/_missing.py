"""What to say of a Paddle name that refluid lacks."""

import fnmatch
from collections.abc import Collection, Mapping
from typing import NamedTuple

from refluid.errors import UnsupportedError, nearest


class Feature(NamedTuple):
    """Something of Paddle's that refluid does not support."""

    title: str
    instead: str
    patterns: list[str]


NOT_SUPPORTED = [
    Feature(
        "parameter-server training",
        "train on one machine with Executor.train_from_dataset, or on several with "
        "paddle.fluid.incubate.fleet.collective",
        [
            "*.DistributeTranspiler*",
            "*.distribute_transpiler*",
            "*.parameter_server*",
            "*.pslib*",
            "*.ps_dispatcher",
            "*.transpiler.HashName",
            "*.transpiler.RoundRobin",
            "*.communicator*",
            "*.fluid.distributed*",
            "*.load_persistables_for_in*",
            "*.convert_dist_to_sparse_program",
            "*.lookup_table_utils*",
        ],
    ),
    Feature(
        "pipeline training",
        "call `minimize` on the inner optimizer; RecomputeOptimizer saves memory",
        ["*.PipelineOptimizer"],
    ),
    Feature(
        "HDFS",
        "copy the files to a local folder with `hadoop fs -get`",
        ["*.HDFSClient", "*.fleet.utils", "*.hdfs*", "*.multi_download", "*.multi_upload"],
    ),
    Feature(
        "C++ operators",
        "write the operator with other layers, or in Python with fluid.layers.py_func",
        ["*.load_op_library", "*.cpp_extension*", "paddle.sysconfig*"],
    ),
    Feature(
        "fluid.contrib.slim",
        "quantize the saved model for prediction with `refluid quantize`",
        ["*.contrib.slim*", "*.contrib.Compressor", "*.contrib.quantize*", "*.QuantizeTranspiler"],
    ),
    Feature(
        "source-to-source `to_static`",
        "trace the layer with fluid.dygraph.declarative or TracedLayer",
        ["*.ProgramTranslator", "*.dygraph_to_static*"],
    ),
    Feature(
        "devices other than CPUs and CUDA GPUs",
        "use fluid.CPUPlace or fluid.CUDAPlace",
        ["*.XPUPlace", "*.NPUPlace", "*.xpu_places", "*.npu_places", "*.Ipu*"],
    ),
    Feature(
        "Paddle's own graph passes",
        "edit the Program's operators, or quantize with `refluid quantize`",
        ["*.IrGraph", "*.core.Graph"],
    ),
    Feature(
        "AsyncExecutor, which Fluid 1.5 dropped",
        "use Executor.train_from_dataset",
        ["*.AsyncExecutor"],
    ),
    Feature(
        "ParallelDo, which Fluid 1.3 dropped",
        "use CompiledProgram.with_data_parallel",
        ["*.ParallelDo", "*.get_places"],
    ),
    Feature(
        "RecordIO files, which Fluid 1.6 dropped",
        "read with fluid.io.DataLoader.from_generator",
        [
            "*.layers.open_files",
            "*.layers.open_recordio_file",
            "*.recordio_writer*",
            "*.layers.Preprocessor",
        ],
    ),
    Feature(
        "Paddle 3's JSON programs",
        "export the model from Paddle 3 with FLAGS_enable_pir_api=0",
        ["paddle.pir*", "paddle.base.libpaddle.pir*"],
    ),
    Feature(
        "the API before Fluid",
        "rewrite the network with paddle.fluid.layers",
        ["paddle.v2*", "paddle.trainer*", "paddle.proto*"],
    ),
]
_CHECK = "`refluid check PATH` lists all that a script or a project lacks"


class MissingName(UnsupportedError, AttributeError):
    """An attribute of a Paddle module that refluid lacks."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__(cause, fix=fix or _CHECK)
        self.obj = ()  # If this is unset, Python 3.12 adds a suggestion of its own after the fix.


class MissingImport(UnsupportedError, ModuleNotFoundError):
    """The same, in an import statement."""

    def __init__(self, cause: str, fix: str | None = None, name: str | None = None) -> None:
        super().__init__(cause, fix=fix or _CHECK)
        self.name = name


def advice(path: str, known: Mapping[str, Collection[str]]) -> tuple[str, str | None]:
    """The cause and the fix for a missing name, from the names of its own and of other modules."""
    cause = f"refluid has no `{path}`"
    for feature in NOT_SUPPORTED:
        if any(fnmatch.fnmatchcase(path, pattern) for pattern in feature.patterns):
            return f"{cause}: it does not support {feature.title}", feature.instead
    parent, _, name = path.rpartition(".")
    for home, names in known.items():
        if home != parent and name in names:
            return cause, f"did you mean `{home}.{name}`?"
    close = nearest(name, set(known[parent]) - {name})
    return cause, close and f"did you mean `{parent}.{close}`?"
