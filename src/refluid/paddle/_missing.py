"""What to say of a Paddle name that refluid lacks."""

import fnmatch
import functools
import pkgutil
import sys
from typing import Any

from refluid.errors import UnsupportedError, nearest
from refluid.paddle._paths import MODULES, SAME_MODULES

# Patterns of names: what they are for, and the nearest thing that works.
_NOT_NOW = {
    "*.DistributeTranspiler* *.distribute_transpiler* *.parameter_server* *.pslib* *.ps_dispatcher "
    "*.transpiler.HashName *.transpiler.RoundRobin *.communicator* *.fluid.distributed* "
    "*.load_persistables_for_in* *.convert_dist_to_sparse_program *.lookup_table_utils*": (
        "parameter-server training",
        "train on one machine with Executor.train_from_dataset, or on several with "
        "paddle.fluid.incubate.fleet.collective",
    ),
    "*.PipelineOptimizer": (
        "pipeline training",
        "call `minimize` on the inner optimizer; RecomputeOptimizer saves memory",
    ),
    "*.HDFSClient *.fleet.utils *.hdfs* *.multi_download *.multi_upload": (
        "HDFS",
        "copy the files to a local folder with `hadoop fs -get`",
    ),
    "*.load_op_library *.cpp_extension* paddle.sysconfig*": (
        "C++ operators",
        "write the operator with other layers, or in Python with fluid.layers.py_func",
    ),
    "*.contrib.slim* *.contrib.Compressor *.contrib.quantize* *.QuantizeTranspiler": (
        "fluid.contrib.slim",
        "quantize the saved model for prediction with `refluid quantize`",
    ),
    "*.ProgramTranslator *.dygraph_to_static*": (
        "source-to-source `to_static`",
        "trace the layer with fluid.dygraph.declarative or TracedLayer",
    ),
    "*.XPUPlace *.NPUPlace *.xpu_places *.npu_places *.Ipu*": (
        "devices other than CPUs and CUDA GPUs",
        "use fluid.CPUPlace or fluid.CUDAPlace",
    ),
    "*.IrGraph *.core.Graph": (
        "Paddle's own graph passes",
        "edit the Program's operators, or quantize with `refluid quantize`",
    ),
    "*.AsyncExecutor": (
        "AsyncExecutor, which Fluid 1.5 dropped",
        "use Executor.train_from_dataset",
    ),
    "*.ParallelDo *.get_places": (
        "ParallelDo, which Fluid 1.3 dropped",
        "use CompiledProgram.with_data_parallel",
    ),
    "*.layers.open_files *.layers.open_recordio_file *.recordio_writer* *.layers.Preprocessor": (
        "RecordIO files, which Fluid 1.6 dropped",
        "read with fluid.io.DataLoader.from_generator",
    ),
    "paddle.pir* paddle.base.libpaddle.pir*": (
        "Paddle 3's JSON programs",
        "export the model from Paddle 3 with FLAGS_enable_pir_api=0",
    ),
    "paddle.v2* paddle.trainer* paddle.proto*": (
        "the API before Fluid",
        "rewrite the network with paddle.fluid.layers",
    ),
}
# Where to look for a name that has moved.
_USUAL_HOMES = ("paddle.fluid", "paddle.fluid.layers", "paddle.fluid.io", "paddle.fluid.contrib")


class MissingName(UnsupportedError, AttributeError):
    """An attribute of a Paddle module that refluid lacks."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.obj = ()  # If this is unset, Python 3.12 adds a suggestion of its own after the fix.


class MissingImport(UnsupportedError, ModuleNotFoundError):
    """The same, in an import statement."""


def known_names(module_name: str) -> list[str]:
    """All that a loaded module offers, by Paddle's name for the module."""
    module = sys.modules.get(f"refluid.{module_name}")
    if module is None:
        return []
    lazy: list[str] = getattr(vars(module).get("__getattr__"), "names", list)()
    files = [found.name for found in pkgutil.iter_modules(vars(module).get("__path__", []))]
    listed = [path.rpartition(".") for path in (*MODULES, *SAME_MODULES)]
    children = [child for parent, _, child in listed if parent == module_name]
    return [name for name in (*vars(module), *lazy, *files, *children) if name[0] != "_"]


@functools.cache  # `hasattr` may ask again and again.
def explain(path: str) -> tuple[str, str | None]:
    """The cause and the fix, for a dotted name whose last part is missing."""
    for patterns, (feature, instead) in _NOT_NOW.items():
        if any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns.split()):
            return f"refluid has no `{path}`: it does not support {feature}", instead
    parent, _, name = path.rpartition(".")
    moved = (home for home in _USUAL_HOMES if home != parent and name in known_names(home))
    if home := next(moved, None):
        fix = f"did you mean `{home}.{name}`?"
    elif close := nearest(name, set(known_names(parent)) - {name}):
        fix = f"did you mean `{parent}.{close}`?"
    else:
        fix = None
    return f"refluid has no `{path}`", fix


def missing(path: str, importing: bool) -> UnsupportedError:
    cause, fix = explain(path)
    fix = fix or "`refluid check PATH` lists all that a script or a project lacks"
    error = (MissingImport if importing else MissingName)(cause, fix=fix)
    if isinstance(error, MissingImport):
        error.name = path
    return error
