"""What ImperativePTQ gathers of each tensor, and the threshold that it makes of that."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from refluid.api.v2 import nn
from refluid.compress.thresholds import Histogram
from refluid.eager.layer import Layer
from refluid.eager.tensor import Tensor
from refluid.ops.nn.quantization import top_level

__all__ = [
    "SUPPORT_ACT_QUANTIZERS",
    "SUPPORT_WT_QUANTIZERS",
    "AbsmaxQuantizer",
    "BaseQuantizer",
    "HistQuantizer",
    "KLQuantizer",
    "PerChannelAbsmaxQuantizer",
]


class BaseQuantizer(abc.ABC):
    """Is shown a layer's tensors batch by batch, and then has a threshold for each."""

    def __init__(self, quant_bits: int = 8) -> None:
        self.quant_bits = quant_bits
        self.abs_max_vals: list[Any] = []
        self.thresholds: list[Any] = []

    @abc.abstractmethod
    def sample_data(self, layer: Layer, tensors: Sequence[Tensor]) -> None:
        """Take in one batch."""

    @abc.abstractmethod
    def cal_thresholds(self) -> None:
        """Set `thresholds`."""


class AbsmaxQuantizer(BaseQuantizer):
    """The threshold is the largest magnitude."""

    def _peaks(self, layer: Layer, magnitudes: Any) -> Any:
        return magnitudes.max(initial=0)

    def sample_data(self, layer: Layer, tensors: Sequence[Tensor]) -> None:
        peaks = [self._peaks(layer, np.abs(tensor.numpy())) for tensor in tensors]
        pairs = zip(peaks, self.abs_max_vals or peaks, strict=True)
        self.abs_max_vals = [np.maximum(*pair).tolist() for pair in pairs]

    def cal_thresholds(self) -> None:
        self.thresholds = self.abs_max_vals


class PerChannelAbsmaxQuantizer(AbsmaxQuantizer):
    """A weight's thresholds are the largest magnitudes of its output channels."""

    def _peaks(self, layer: Layer, magnitudes: Any) -> Any:
        rows = magnitudes.swapaxes(0, int(isinstance(layer, nn.Linear | nn.Conv2DTranspose)))
        return rows.reshape(len(rows), -1).max(1)


class _Counting(BaseQuantizer):
    """Keeps a histogram of magnitudes. When it must grow, it does by 1 / `upsample_bins` at a time."""

    def __init__(self, quant_bits: int = 8, bins: int = 1024, upsample_bins: int = 64) -> None:
        super().__init__(quant_bits)
        self.bins, self.upsample_bins = bins, upsample_bins
        self.hists: list[Histogram] = []

    def sample_data(self, layer: Layer, tensors: Sequence[Tensor]) -> None:
        self.hists = self.hists or [Histogram(0, 0, self.bins) for _ in tensors]
        for histogram, values in zip(self.hists, (x.numpy() for x in tensors), strict=True):
            peak, unit = float(np.abs(values).max(initial=0)), histogram.high / self.upsample_bins
            if peak > histogram.high:
                histogram.widen(float(np.ceil(peak / unit) * unit) if unit else peak)
            histogram.add(values)
        self.abs_max_vals = [histogram.high for histogram in self.hists]


class HistQuantizer(_Counting):
    """The threshold is the magnitude that `hist_percent` of the values keep within."""

    def __init__(
        self,
        quant_bits: int = 8,
        bins: int = 1024,
        upsample_bins: int = 64,
        hist_percent: float = 0.99999,
    ) -> None:
        super().__init__(quant_bits, bins, upsample_bins)
        self.hist_percent = hist_percent

    def cal_thresholds(self) -> None:
        self.thresholds = [histogram.by_share(self.hist_percent) for histogram in self.hists]


class KLQuantizer(_Counting):
    """The threshold is the one whose levels keep the distribution best, by KL divergence."""

    def cal_thresholds(self) -> None:
        levels = top_level(self.quant_bits)
        self.thresholds = [histogram.by_kl(levels, 0.5) for histogram in self.hists]


SUPPORT_ACT_QUANTIZERS = [AbsmaxQuantizer, HistQuantizer, KLQuantizer]
SUPPORT_WT_QUANTIZERS = [AbsmaxQuantizer, PerChannelAbsmaxQuantizer]
