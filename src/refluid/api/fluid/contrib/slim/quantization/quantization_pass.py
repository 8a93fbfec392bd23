"""The passes of quantization-aware training. Each changes an IrGraph in place, and gives it back."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

from refluid.api.fluid.ir_graph import IrGraph
from refluid.compress import freezing, simulation, slots
from refluid.compress.custom import CustomSteps
from refluid.compress.editing import Editor
from refluid.compress.simulation import ACTIVATION_KINDS, WEIGHT_KINDS, Rounding, Step
from refluid.eager.state import as_place
from refluid.errors import ArgumentError, listing
from refluid.ir import as_list
from refluid.values import CPUPlace, Place, Scope, global_scope

__all__ = [
    "AddQuantDequantPass",
    "ConvertToInt8Pass",
    "OutScaleForInferencePass",
    "OutScaleForTrainingPass",
    "QuantizationFreezePass",
    "QuantizationTransformPass",
    "TransformForMobilePass",
]

_out_scale_op_list = slots.OBSERVED
USUAL_PRODUCTS = ("conv2d", "depthwise_conv2d", "mul")


def one_of(value: str, choices: Collection[str], argument: str) -> str:
    if value not in choices:
        raise ArgumentError(
            f"`{argument}` cannot be {value!r}: the choices are {listing(choices, 12)}"
        )
    return value


def bit_count(bits: int, argument: str) -> int:
    if not isinstance(bits, int) or not 2 <= bits <= 16:
        raise ArgumentError(f"`{argument}` must be from 2 to 16, but it is {bits!r}")
    return bits


def _types(given: Collection[str], supported: Collection[str]) -> list[str]:
    return [one_of(each, supported, "quantizable_op_type") for each in given]


class _Pass:
    def __init__(self, scope: Scope | None, place: Place | str | None) -> None:
        self._scope, self._place = scope or global_scope(), as_place(place or CPUPlace())

    def _editor(self, graph: IrGraph) -> Editor:
        if not isinstance(graph, IrGraph):
            raise ArgumentError(
                f"{type(self).__name__} applies to an IrGraph, not a {type(graph).__name__}",
                fix="pass IrGraph(core.Graph(program.desc), for_test=...)",
            )
        return Editor(graph.block, self._scope, self._place.device, graph.is_test())


class QuantizationTransformPass(_Pass):
    """Rounds the weight and the input of each product: y = round(x / scale * top) * scale / top.

    `top` is 2 ** (bits - 1) - 1. A `*_quantize_type` says how the scale is found: `abs_max`,
    `range_abs_max` over `window_size` steps, `moving_average_abs_max`, or for weights
    `channel_wise_abs_max`. Operators in a name scope that holds a `skip_pattern` are left alone.

    A `*_preprocess_func` builds layers that come before the rounding, and a `*_quantize_func` takes
    its place. `optimizer_func()` trains their parameters.
    """

    _supported_quantizable_op_type: ClassVar[list[str]] = list(slots.PRODUCTS)

    def __init__(
        self,
        scope: Scope | None = None,
        place: Place | str | None = None,
        weight_bits: int = 8,
        activation_bits: int = 8,
        activation_quantize_type: str = "abs_max",
        weight_quantize_type: str = "abs_max",
        window_size: int = 10000,
        moving_rate: float = 0.9,
        skip_pattern: str | Sequence[str] | None = ("skip_quant",),
        quantizable_op_type: Collection[str] = USUAL_PRODUCTS,
        weight_quantize_func: Step | None = None,
        act_quantize_func: Step | None = None,
        weight_preprocess_func: Step | None = None,
        act_preprocess_func: Step | None = None,
        optimizer_func: Callable[[], Any] | None = None,
        executor: object = None,
    ) -> None:
        super().__init__(scope, place)
        self._weights = Rounding(
            one_of(weight_quantize_type, WEIGHT_KINDS, "weight_quantize_type"),
            bit_count(weight_bits, "weight_bits"),
            window_size,
            moving_rate,
            weight_preprocess_func,
            weight_quantize_func,
        )
        self._activations = Rounding(
            one_of(activation_quantize_type, ACTIVATION_KINDS, "activation_quantize_type"),
            bit_count(activation_bits, "activation_bits"),
            window_size,
            moving_rate,
            act_preprocess_func,
            act_quantize_func,
        )
        self._skipped = as_list(skip_pattern or [])
        self._types = _types(quantizable_op_type, slots.PRODUCTS)
        self._optimizer = optimizer_func

    def apply(self, graph: IrGraph) -> IrGraph:
        editor = self._editor(graph)
        custom = CustomSteps(editor, self._place, self._optimizer)
        weights, activations = custom.wrapped(self._weights), custom.wrapped(self._activations)
        simulation.round_products(editor, self._types, self._skipped, weights, activations)
        custom.finish()
        graph.out_node_mapping_table = custom.sources
        return graph


class AddQuantDequantPass(_Pass):
    """Rounds the inputs of operators that have no weights, by a moving average of their peaks."""

    _supported_quantizable_op_type: ClassVar[list[str]] = slots.WEIGHTLESS
    _activation_type: ClassVar[list[str]] = ["relu", "relu6", "leaky_relu", "tanh", "swish"]

    def __init__(
        self,
        scope: Scope | None = None,
        place: Place | str | None = None,
        moving_rate: float = 0.9,
        quant_bits: int = 8,
        skip_pattern: str | Sequence[str] | None = ("skip_quant",),
        quantizable_op_type: Collection[str] = ("elementwise_add", "pool2d"),
        is_full_quantized: bool = False,
    ) -> None:
        super().__init__(scope, place)
        bits = bit_count(quant_bits, "quant_bits")
        self._rounding = Rounding("moving_average_abs_max", bits, moving_rate=moving_rate)
        self._skipped = as_list(skip_pattern or [])
        every = slots.WEIGHTLESS
        self._types = every if is_full_quantized else _types(quantizable_op_type, every)

    def apply(self, graph: IrGraph) -> IrGraph:
        simulation.round_inputs(self._editor(graph), self._types, self._skipped, self._rounding)
        return graph


class QuantizationFreezePass(_Pass):
    """Overwrites each rounded weight in the scope with its levels, for saving and deployment.

    Bits and kinds of scale are those that the graph was transformed with. `bias_correction` gives
    each channel's rounded weights their own mean and spread again.
    """

    def __init__(
        self,
        scope: Scope,
        place: Place | str,
        weight_bits: int = 8,
        activation_bits: int = 8,
        weight_quantize_type: str = "abs_max",
        quantizable_op_type: Collection[str] | None = None,
        *,
        bias_correction: bool = False,
    ) -> None:
        super().__init__(scope, place)
        if isinstance(weight_bits, bool):
            raise ArgumentError(
                "QuantizationFreezePass takes `weight_bits` third, as Fluid's does",
                fix="pass bias_correction, and all that follows it, by name",
            )
        self._bias_correction = bias_correction

    def apply(self, graph: IrGraph) -> IrGraph:
        freezing.freeze_products(self._editor(graph), self._bias_correction)
        return graph


class ConvertToInt8Pass(_Pass):
    """Stores a frozen graph's weights as int8, in a quarter of the space."""

    def __init__(
        self, scope: Scope, place: Place | str, quantizable_op_type: Collection[str] | None = None
    ) -> None:
        super().__init__(scope, place)

    def apply(self, graph: IrGraph) -> IrGraph:
        freezing.store_as_int8(self._editor(graph))
        return graph


class TransformForMobilePass:
    """Renames the quantizers `quantize` and `dequantize`, for Paddle Mobile, which alone runs those."""

    def apply(self, graph: IrGraph) -> IrGraph:
        for node in graph.all_op_nodes():
            words = node.name().split("_")
            verbs = {"quantize", "dequantize"}.intersection(words)
            if words[0] == "fake" and len(verbs) == 1:
                node.set_type(*verbs)
        return graph


class OutScaleForTrainingPass(_Pass):
    """Keeps a moving average of the peak of each usual operator's result."""

    def __init__(
        self, scope: Scope | None = None, place: Place | str | None = None, moving_rate: float = 0.9
    ) -> None:
        super().__init__(scope, place)
        self._moving_rate = moving_rate

    def apply(self, graph: IrGraph) -> IrGraph:
        simulation.observe_results(self._editor(graph), self._moving_rate)
        return graph


class OutScaleForInferencePass(_Pass):
    """Notes what OutScaleForTrainingPass has learnt, as each operator's `out_threshold`."""

    def __init__(self, scope: Scope | None = None) -> None:
        super().__init__(scope, None)

    def apply(self, graph: IrGraph) -> IrGraph:
        simulation.note_observed_ranges(self._editor(graph).block, self._scope)
        return graph
