"""Metrics that keep their totals in persistable variables, which each run adds to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refluid.api.fluid import layers
from refluid.api.fluid.training.metrics import chunk_scores
from refluid.build.parameters import state
from refluid.build.support import layer_name
from refluid.build.training.support import require_static, shared
from refluid.errors import ArgumentError
from refluid.ir import DTypeLike, Program, Variable, program_guard, unique_name

_DETECTION_TOTALS = (
    ("pos_count", 1, "int32"),
    ("true_pos", 2, "float32"),
    ("false_pos", 2, "float32"),
)


class Evaluator:
    """`metrics` are one batch's results, to fetch. `states` are the totals since `reset`."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        require_static(type(self).__name__)
        self._name = layer_name(name)
        self.states: list[Variable] = []
        self.metrics: list[Variable] = []

    def _state_name(self, suffix: str) -> str:
        return f"{unique_name.generate(self._name)}_{suffix}"

    def _create_state(self, suffix: str, dtype: DTypeLike, shape: Sequence[int]) -> Variable:
        self.states.append(state(self._state_name(suffix), shape, dtype))
        return self.states[-1]

    def _add_to_states(self, terms: Sequence[Variable]) -> None:
        for total, term in zip(self.states, terms, strict=True):
            layers.sums([total, term], out=total)

    def _fetch_states(self, executor: Any, program: Program | None) -> list[Any]:
        program = program or Program()
        with program_guard(program):
            return list(executor.run(program, fetch_list=[*map(shared, self.states)]))

    def reset(self, executor: Any, reset_program: Program | None = None) -> None:
        """Start the totals again from zero."""
        program = reset_program or Program()
        with program_guard(program):
            for total in map(shared, self.states):
                layers.fill_constant(total.shape, total.dtype, 0, out=total)
        executor.run(program)

    def eval(self, executor: Any, eval_program: Program | None = None) -> Any:
        """The metric over all runs since `reset`."""
        raise NotImplementedError


class ChunkEvaluator(Evaluator):
    """Precision, recall and F1 of tagged chunks. See `layers.chunk_eval`."""

    def __init__(
        self,
        input: Variable,
        label: Variable,
        chunk_scheme: str,
        num_chunk_types: int,
        excluded_chunk_types: Sequence[int] | None = None,
    ) -> None:
        super().__init__("chunk_eval")
        self.num_infer_chunks = self._create_state("num_infer_chunks", "int64", [1])
        self.num_label_chunks = self._create_state("num_label_chunks", "int64", [1])
        self.num_correct_chunks = self._create_state("num_correct_chunks", "int64", [1])
        found = layers.chunk_eval(input, label, chunk_scheme, num_chunk_types, excluded_chunk_types)
        self.metrics.extend(found[:3])
        self._add_to_states(found[3:])

    def eval(self, executor: Any, eval_program: Program | None = None) -> tuple[NDArray[Any], ...]:
        counts = self._fetch_states(executor, eval_program)
        scores = chunk_scores(*(count.item() for count in counts))
        # The fetched arrays' own type lets `float` and "%f" take them.
        return tuple(np.full_like(counts[0], score, np.float32) for score in scores)


class EditDistance(Evaluator):
    """The mean edit distance, and the share of sequences with an error."""

    def __init__(
        self,
        input: Variable,
        label: Variable,
        ignored_tokens: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__("edit_distance")
        self.total_distance = self._create_state("total_distance", "float32", [1])
        self.seq_num = self._create_state("seq_num", "int64", [1])
        self.instance_error = self._create_state("instance_error", "int64", [1])
        distances, count = layers.edit_distance(input, label, ignored_tokens=ignored_tokens)
        exact = layers.equal(distances, layers.fill_constant([1], "float32", 0))
        wrong = layers.elementwise_sub(count, layers.reduce_sum(layers.cast(exact, "int64")))
        total = layers.reduce_sum(distances)
        self.metrics.extend([total, wrong])
        self._add_to_states([total, count, wrong])

    def eval(self, executor: Any, eval_program: Program | None = None) -> tuple[NDArray[Any], ...]:
        distance, count, wrong = self._fetch_states(executor, eval_program)
        return tuple((total / count).astype(np.float32) for total in (distance, wrong))


class DetectionMAP(Evaluator):
    """The mean average precision of detections: of one batch, and of all since `reset`."""

    def __init__(
        self,
        input: Variable,
        gt_label: Variable,
        gt_box: Variable,
        gt_difficult: Variable | None = None,
        class_num: int | None = None,
        background_label: int = 0,
        overlap_threshold: float = 0.5,
        evaluate_difficult: bool = True,
        ap_version: str = "integral",
    ) -> None:
        super().__init__("map_eval")
        if class_num is None:
            raise ArgumentError("DetectionMAP needs `class_num`, the number of classes")
        marks = [layers.cast(x, gt_box.dtype) for x in (gt_label, gt_difficult) if x is not None]
        label = layers.concat([*marks, gt_box], axis=1)
        given = (
            input,
            label,
            class_num,
            background_label,
            overlap_threshold,
            evaluate_difficult,
        )
        self.cur_map = layers.detection_map(*given, ap_version=ap_version)
        totals = [
            state(self._state_name(f"accum_{suffix}"), [0, width], dtype)
            for suffix, width, dtype in _DETECTION_TOTALS
        ]
        self.has_state = self._create_state("has_state", "int32", [1])
        self.accum_map = layers.detection_map(*given, self.has_state, totals, totals, ap_version)
        layers.fill_constant([1], "int32", 1, out=self.has_state)

    def get_map_var(self) -> tuple[Variable, Variable]:
        """What to fetch: this batch's value, and that of all so far."""
        return self.cur_map, self.accum_map
