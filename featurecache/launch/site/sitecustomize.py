"""Every Python process of an accelerated run executes this as it starts. It imports nothing heavy."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

if find_spec("featurecache") and find_spec("wrapt"):  # a script may start some other Python
    import wrapt

    wrapt.register_post_import_hook("featurecache.launch.patches:patch_dgl", "dgl")
    wrapt.register_post_import_hook("featurecache.launch.patches:patch_pyg", "torch_geometric")

if __name__ == "sitecustomize":  # which hides the environment's own, if it has one
    hidden = PathFinder.find_spec(__name__, [path for path in sys.path if path != os.path.dirname(__file__)])
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
