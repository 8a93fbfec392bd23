"""What the examples share: flags, list files, the training loop and the final report."""

from examples.common.flags import Figure, conclude, make_parser, parse_flags
from examples.common.lists import ListError, Row, read_labels, read_list, write_list
from examples.common.loop import batches, training_steps

__all__ = [
    "Figure",
    "ListError",
    "Row",
    "batches",
    "conclude",
    "make_parser",
    "parse_flags",
    "read_labels",
    "read_list",
    "training_steps",
    "write_list",
]
