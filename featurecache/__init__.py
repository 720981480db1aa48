"""A fast data loader for training graph neural networks whose features do not fit on the GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .public import *  # noqa: F403
else:
    # Torch takes a second to import, which `featurecache --help` should not wait for.

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            public = import_module(".public", __name__)
            names = getattr(public, "__all__", None)  # none while it is being imported
            if names:
                globals().update({key: getattr(public, key) for key in names}, __all__=names)
        if name not in globals():
            raise AttributeError(f"module 'featurecache' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__")]
