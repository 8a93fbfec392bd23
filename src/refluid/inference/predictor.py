"""The predictor: one model, and the inputs and results of one thread."""

from collections.abc import Sequence
from typing import Any, Self

from refluid.errors import (
    ArgumentError,
    FeedError,
    ProgramError,
    UnsupportedError,
    listing,
    nearest,
)
from refluid.formats.graph import serialize_program
from refluid.formats.saving import save_files
from refluid.formats.weights import weight_files
from refluid.inference.batches import Batch
from refluid.inference.calls import as_tensors, read_tensors
from refluid.inference.config import AnalysisConfig, NativeConfig
from refluid.inference.loading import deploy
from refluid.inference.tensors import PaddleTensor, ZeroCopyTensor, owned
from refluid.io.inference import append_fetch_ops, prepend_feed_ops
from refluid.io.models import saved_variables
from refluid.io.state import PathLike, as_path, collect
from refluid.ir import Program
from refluid.values import Scope


class PaddlePredictor:
    """Runs a saved model. Each thread needs its own `clone` for the zero-copy calls."""

    Config = AnalysisConfig

    def __init__(self, config: AnalysisConfig | NativeConfig) -> None:
        if isinstance(config, NativeConfig):
            config = config.to_analysis_config()
        if not isinstance(config, AnalysisConfig):
            raise ArgumentError(
                f"a predictor is made from a config, but it is given {config!r:.60}",
                fix="write create_paddle_predictor(AnalysisConfig(folder))",
            )
        self._model = deploy(*config.source(), config.options())
        self._by_name = config.specify_input_name()
        self._output_names = list(self._model.fetches)
        self._inputs: Batch = {}
        self._outputs: Batch = {}
        self._last: Batch = {}  # What the outputs were computed from.

    def clone(self) -> Self:
        """A predictor for another thread. It shares the weights and the engine."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _inputs={}, _outputs={}, _last={})
        return twin

    @property
    def engine(self) -> str:
        """`onnxruntime` or `executor`."""
        return self._model.engine

    @property
    def engine_reason(self) -> str:
        """Why the model runs on that engine."""
        reason, count = self._model.reason, self._model.declined
        if count:
            reason += (
                f"; it could not take {count} of the calls, which the Executor ran unoptimized"
            )
        return reason

    def get_input_names(self) -> list[str]:
        return list(self._model.feeds)

    def get_output_names(self) -> list[str]:
        return list(self._output_names)

    def get_input_tensor_shape(self) -> dict[str, list[int]]:
        inputs = self._model.inputs.items()
        return {name: [-1 if n is None else n for n in spec.shape] for name, spec in inputs}

    def get_input_tensor(self, name: str) -> ZeroCopyTensor:
        if name not in self._model.inputs:
            raise FeedError(
                f"the model has no input `{name}`: it takes {listing(self._model.feeds)}",
                fix="use the names that get_input_names() gives",
            )
        return ZeroCopyTensor(self._inputs, name)

    def get_output_tensor(self, name: str) -> ZeroCopyTensor:
        """An output, or any inner variable of the model."""
        if name not in self._model.fetches:
            known = self._model.program.global_block().vars
            if name not in known:
                close = nearest(str(name), known)
                raise ProgramError(
                    f"the model has no variable `{name}`: it gives {listing(self._output_names)}",
                    fix=f"did you mean `{close}`?" if close else "use get_output_names()",
                )
            self._model = self._model.fetching(name)
            if self._outputs:
                self._outputs.update(self._model.run(self._last))
        return ZeroCopyTensor(self._outputs, name)

    get_input_handle, get_output_handle = get_input_tensor, get_output_tensor

    def zero_copy_run(self) -> bool:
        """Run on what the input handles hold."""
        self._outputs.clear()
        self._outputs.update(self._model.run(self._inputs))
        self._last = self._inputs.copy()
        return True

    def run(self, inputs: Any = None) -> Any:
        """Gives a PaddleTensor for each output. With no `inputs`, this is `zero_copy_run`."""
        if inputs is None:
            return self.zero_copy_run()
        batch = read_tensors(inputs, self._model.feeds, self._by_name)
        self._outputs.clear()
        self._outputs.update(self._model.run(batch))  # The output handles show these too.
        self._last = batch
        return as_tensors(self._outputs, self._output_names)

    def program(self) -> Program:
        """A copy of the model's program, with its feed and fetch operators."""
        program = self._model.program.clone()
        prepend_feed_ops(program, self._model.feeds)
        append_fetch_ops(program, self._output_names)
        return program

    def get_serialized_program(self) -> bytes:
        return serialize_program(self.program())

    def SaveOptimModel(self, dir: PathLike) -> None:
        """Write the files `model` and `params`, as they were loaded: the passes run at each load."""
        program = self.program()
        weights = weight_files(collect(saved_variables(program), self._model.scope), "params")
        save_files(as_path(dir, "dir"), {"model": serialize_program(program), **weights})

    def mkldnn_quantize(self) -> None:
        AnalysisConfig().quantizer_config()

    def analysis_argument(self) -> None:
        raise UnsupportedError(
            "refluid's passes keep no record of their arguments",
            fix="call config.switch_ir_debug() to see what each changed",
        )

    def scope(self) -> Scope:
        """The weights. If one is set, the next call prepares the model again."""
        self._model.watch_weights()
        return self._model.scope

    def _done_already(self, *args: Any) -> bool:
        """A predictor is ready once it is made, and frees each temporary after its last use."""
        return True

    init = prepare_feed_fetch = create_feed_fetch_var = prepare_argument = _done_already
    optimize_inference_program = clear_intermediate_tensor = try_shrink_memory = _done_already


AnalysisPredictor = PaddlePredictor


class Predictor(PaddlePredictor):
    """`paddle.inference.Predictor`."""

    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Run on what the input handles hold. Given arrays, set them first and give the results."""
        if inputs is None:
            return self.zero_copy_run()
        tensors = [t if isinstance(t, PaddleTensor) else PaddleTensor(t) for t in inputs]
        self._inputs.clear()
        self._inputs.update(read_tensors(tensors, self._model.feeds, by_name=False))
        self.zero_copy_run()
        return [owned(self._outputs[name]) for name in self._output_names]


class PredictorPool:
    """One predictor and its clones."""

    def __init__(self, config: AnalysisConfig, size: int = 1) -> None:
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        if not 0 <= index < len(self._predictors):
            raise ArgumentError(f"the pool has {len(self._predictors)} predictors: none is {index}")
        return self._predictors[index]

    retrive = retrieve


def create_paddle_predictor(config: AnalysisConfig | NativeConfig) -> PaddlePredictor:
    return PaddlePredictor(config)


def create_predictor(config: AnalysisConfig) -> Predictor:
    return Predictor(config)
