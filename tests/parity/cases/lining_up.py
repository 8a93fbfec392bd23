"""Python's operators on operands of different rank."""

from parity.case import Case, normal


def product(x, y):
    """Each shape has 4 for the batch, and 5 for a length that is not declared."""
    x, y = (normal(*s).but(declared=[n if n < 4 else -1 for n in s]) for s in (x, y))
    return Case(lambda x, y: x * y, x=x, y=y)


CASES = {
    "mask-on-losses": product((4, 5, 1, 1), (4, 5)),
    "weights-on-a-column": product((4, 1), (4,)),
    "weights-on-rows": product((4, 3), (4,)),
    "mask-on-states": product((4, 5, 3), (4, 5)),
    "both-ways-fit": product((4, 3, 3), (4, 3)),
    "the-shorter-first": product((4, 3), (4, 3, 3)),
    "no-batch-axis": product((4, 3, 3), (3,)),
}
