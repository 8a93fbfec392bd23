"""`paddle.utils.lazy_import`."""

import importlib
from types import ModuleType

_PACKAGES = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import a library that is optional, or say how to install it."""
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        top = (error.name or module_name).partition(".")[0]
        advice = f"`{module_name}` is needed here: pip install {_PACKAGES.get(top, top)}"
        raise ModuleNotFoundError(err_msg or advice, name=error.name) from None
