"""How large a file's parts may be. Each limit is far above any real model."""

from refluid.errors import FileError

GRAPH_BYTES = 256 * 2**20
OPERATORS = 500_000
VARIABLES = 1_000_000
BLOCKS = 10_000
BLOCK_DEPTH = 32
RANK = 32
LOD_LEVELS = 32
PICKLE_DEPTH = 64
UNPACKED_BYTES = (
    64 * 2**20
)  # A compressed archive may unpack to this, and to so many times its size.
UNPACKED_RATIO = 200


class Damage(Exception):
    """What is wrong with some bytes. The reader that knows their path makes it a FileError."""

    def of(self, what: object) -> FileError:
        return FileError(
            f"{what} is damaged: {self}",
            fix="download or copy it again, in binary mode, or go back to an earlier checkpoint",
        )


def at_most(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise Damage(f"it declares {count} {things}, and the limit is {limit}")
