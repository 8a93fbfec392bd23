"""Where to draw the boxes of a graph, and the lines between them."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field

ROW_HEIGHT = 74
_GAP, _LINE_WIDTH = 22, 2
_MOST_BENDS = 100_000  # Beyond this, long lines run straight instead of round the boxes.


@dataclass(slots=True, eq=False)
class Box:
    width: float
    sources: list["Box"] = field(default_factory=list)
    row: int = 0
    x: float = 0  # Of its middle.


def _assign_rows(boxes: Sequence[Box]) -> None:
    for box in boxes:
        box.row = max((source.row + 1 for source in box.sources), default=0)
    first_use: dict[Box, int] = {}
    for box in boxes:
        for source in box.sources:
            first_use[source] = min(box.row, first_use.get(source, box.row))
    for box, row in first_use.items():
        if not box.sources:  # A constant or an input sits just above its first reader.
            box.row = row - 1


def _bends(boxes: Sequence[Box]) -> list[Box]:
    """Lead each long line through a thin box in every row, which lines from one source share."""
    chains: dict[Box, list[Box]] = {}
    count = 0
    for box in boxes:
        for index, source in enumerate(box.sources):
            chain, length = chains.setdefault(source, [source]), box.row - source.row
            while len(chain) < length and count < _MOST_BENDS:
                chain.append(Box(_LINE_WIDTH, [chain[-1]], chain[-1].row + 1))
                count += 1
            box.sources[index] = chain[min(length, len(chain)) - 1]
    return [bend for chain in chains.values() for bend in chain[1:]]


def _place(row: list[Box]) -> None:
    """Each box under its sources, as near as its neighbours allow."""
    wanted = {box: sum(s.x for s in box.sources) / len(box.sources) for box in row if box.sources}
    edge = max(wanted.values(), default=0)
    row.sort(key=lambda box: wanted.get(box, edge + 1))
    # Runs of boxes that would overlap move together, to where they are wanted on average.
    runs: list[tuple[int, int, float, float]] = []  # First box, count, sum of wanted lefts, width.
    for index, box in enumerate(row):
        first, count, width = index, 1, box.width + _GAP
        total = wanted.get(box, edge) - width / 2
        while runs and runs[-1][2] / runs[-1][1] + runs[-1][3] > total / count:
            first, before, their_total, their_width = runs.pop()
            total += their_total - count * their_width
            count, width = count + before, width + their_width
        runs.append((first, count, total, width))
    for first, count, total, _ in runs:
        left = total / count
        for box in row[first : first + count]:
            box.x = left + (box.width + _GAP) / 2
            left += box.width + _GAP


def arrange(boxes: Sequence[Box]) -> list[Box]:
    """Give each box, listed after its sources, a row and an x. Gives the bends that it added."""
    _assign_rows(boxes)
    bends = _bends(boxes)
    rows = collections.defaultdict(list)
    for box in (*boxes, *bends):
        rows[box.row].append(box)
    for index in sorted(rows):
        _place(rows[index])
    return bends
