"""Tensor arrays."""

from refluid.export.graph import Count, Sym


class Arrays:
    def read(self, index: Count) -> Sym:
        raise NotImplementedError
