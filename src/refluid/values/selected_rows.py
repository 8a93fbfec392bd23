"""The holder through which users set and read a sparse value."""

from collections.abc import Sequence

import torch

from refluid.values.kinds import SelectedRows, dense
from refluid.values.lod_tensor import LoDTensor


class SelectedRowsHolder:
    """Some rows of a table of `height` rows: their numbers, and a tensor of their values."""

    def __init__(self, rows: Sequence[int] = (), height: int = 0) -> None:
        self._rows, self._height, self._tensor = list(rows), height, LoDTensor()

    @property
    def value(self) -> SelectedRows | None:
        """What a kernel would be given. It shares the tensor's memory."""
        if (values := self._tensor.data) is None:
            return None
        rows = torch.tensor(self._rows, dtype=torch.int64, device=values.device)
        return SelectedRows(rows, values, self._height)

    def hold(self, value: SelectedRows | torch.Tensor) -> None:
        """A dense tensor counts as all of its rows."""
        if isinstance(value, SelectedRows):
            self._rows, self._height = value.rows.tolist(), value.height
            self._tensor.value = value.values
        else:
            self._rows, self._height = list(range(len(value))), len(value)
            self._tensor.value = dense(value)

    def get_tensor(self) -> LoDTensor:
        return self._tensor

    def rows(self) -> list[int]:
        return list(self._rows)

    def set_rows(self, rows: Sequence[int]) -> None:
        self._rows = list(rows)

    def height(self) -> int:
        return self._height

    def set_height(self, height: int) -> None:
        self._height = height

    def sync_index(self) -> None:
        """There is no index to bring up to date."""
