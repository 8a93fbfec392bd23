"""The suppression behind `paddle.vision.ops.nms`: one class, with its boxes best first."""

import torch
from torch import Tensor

from refluid.ir import FLOATS, Spec, VarType
from refluid.ops.define import operator
from refluid.ops.detection.nms import suppress
from refluid.ops.shapes import require_rank


@operator(outputs="KeepBoxesIdxs", dtypes=FLOATS, lod=None)
def nms(boxes: Tensor, *, iou_threshold: float = 1.0) -> Tensor:
    one_group = torch.zeros(len(boxes), dtype=torch.int64, device=boxes.device)
    return suppress(boxes.detach().view(len(boxes), 4), one_group, iou_threshold, 1.0, True)


@nms.shape_rule
def _nms_shape(boxes: Spec) -> Spec:
    require_rank(boxes, 2, "boxes", "[boxes, 4]")
    return Spec((None,), VarType.INT64)
