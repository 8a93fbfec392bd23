"""List files: a sample on each line, as editors and spreadsheets save them."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

SEPARATORS = "\t;,| "


class ListError(SystemExit):
    """Ends the program with the file, the line and the cause."""

    def __init__(self, file: Path, line: int | None, cause: str) -> None:
        super().__init__(f"{file}:{line}: {cause}" if line else f"{file}: {cause}")


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    def error(self, cause: str) -> ListError:
        return ListError(self.file, self.line, cause)

    def label(self, column: str = "label", classes: int | None = None) -> int:
        """A class number. Give `classes` for held-out rows, whose classes training must know."""
        try:
            number = float(self[column])  # Spreadsheets and pandas also write 3 as 3.0.
        except ValueError:
            number = -1.0
        if number < 0 or not number.is_integer():
            raise self.error(f"the {column} is {self[column]!r}: number the classes 0, 1, 2, ...")
        if classes is not None and number >= classes:
            raise self.error(
                f"the {column} is {number:g}, but training has only 0 to {classes - 1}"
            )
        return int(number)

    def path(self, column: str = "path") -> Path:
        """A file or folder that exists. A relative path starts at the list's folder."""
        path = self.file.parent / self[column].replace("\\", "/")
        if not path.exists():
            raise self.error(f"{path} does not exist: paths start at the list's folder")
        return path


def read_list(file: Path, columns: Sequence[str], encoding: str = "utf-8-sig") -> list[Row]:
    """Read `columns`: by name if a line names them all, and otherwise in the order given."""
    lines = _filled_lines(file, encoding)
    separator, names, header_line = _layout(file, lines, columns)
    rows = []
    for number, line in lines.items():
        if number <= header_line:
            continue
        cells = _split(line, separator)
        if [cell.lower() for cell in cells] == names:  # Files that were joined repeat the header.
            continue
        named = dict(zip(names, cells, strict=False))
        if any(cells[len(names) :]) or not all(named.get(column) for column in columns):
            cause = f"expected {', '.join(names)} on one line with {separator!r} between, but found {cells}"
            raise ListError(file, number, cause)
        rows.append(Row(file, number, {column: named[column] for column in columns}))
    if not rows:
        raise ListError(file, None, "there is a header, but no samples")
    return rows


def read_labels(rows: Sequence[Row], classes: int | None = None) -> list[int]:
    """A classifier's labels. Training rows (no `classes`) may start at 0 or 1, and skip no number."""
    labels = [row.label(classes=classes) for row in rows]
    present = {0, *labels}
    for row, label in zip(rows, labels, strict=True):
        if classes is None and label > 0 and label - 1 not in present:
            raise row.error(f"the label is {label}, but no line has {label - 1}: is this a sample?")
    return labels


def write_list(file: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, "excel-tab", lineterminator="\n").writerows([columns, *rows])


def _filled_lines(file: Path, encoding: str) -> dict[int, str]:
    fix = "save it as UTF-8, or name its encoding, such as --encoding gbk or --encoding utf-16"
    try:
        text = file.read_text(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ListError(file, line, f"this is not {error.encoding} text: {fix}") from None
    except (OSError, LookupError, UnicodeError) as error:
        raise ListError(file, None, f"cannot be read: {error}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ListError(file, line, f"there is a NUL character: {fix}")
    lines = enumerate(text.replace("\N{NO-BREAK SPACE}", " ").split("\n"), 1)
    filled = {number: line for number, line in lines if line.strip(SEPARATORS + '"')}
    if not filled:
        raise ListError(file, None, "is empty")
    return filled


def _layout(
    file: Path, lines: dict[int, str], columns: Sequence[str]
) -> tuple[str, list[str], int]:
    """The separator, the columns' names, and the header's line or 0."""
    top = list(lines.items())[:10]  # A title may stand above the header.
    for number, line in top:
        for separator in SEPARATORS:
            names = [cell.lower() for cell in _split(line, separator)]
            if all(names.count(column) == 1 for column in columns):
                if number > top[0][0] and _fits(top[0][1], separator, len(names)):
                    return separator, list(columns), 0  # Samples come first: two files were joined.
                return separator, names, number
    number, line = top[0]
    # Text is full of commas and spaces, so a tab settles it.
    for separator in "\t" if any("\t" in line for _, line in top) else SEPARATORS:
        if _fits(line, separator, len(columns)):
            return separator, list(columns), 0
    cause = f"expected {', '.join(columns)} with tabs between them, or a header with those names"
    raise ListError(file, number, f"{cause}, but found {line!r}")


def _fits(line: str, separator: str, width: int) -> bool:
    cells = _split(line, separator)
    return len(cells) >= width and all(cells[:width]) and not any(cells[width:])


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # Quotes that do not wrap a whole cell belong to its text.
        cells = line.split(separator)
    return [cell.strip() for cell in cells]
