"""`paddle.fluid.reader`."""

from refluid.data import loader
from refluid.data.collate import default_collate_fn
from refluid.data.generator_loader import GeneratorLoader, PyReader
from refluid.ir import current_dialect

__all__ = ["DataLoader", "GeneratorLoader", "PyReader", "default_collate_fn"]

# Its defaults are those of the mode that scripts start in.
DataLoader = loader.DataLoaderV2 if current_dialect().starts_imperative else loader.DataLoader
