"""Copy what a CUDA graph makes out of its memory, which the next replay overwrites."""

from collections.abc import Sequence
from copy import copy
from dataclasses import is_dataclass
from typing import Any

import torch


def copied_out(value: Any) -> Any:
    """A result with copies of its tensors, whose backward pass will yield copies too."""

    def leaf(item: Any) -> Any:
        if is_dataclass(item) and not isinstance(item, type):
            item = copy(item)
            vars(item).update(copied_out(vars(item)))
        if isinstance(item, torch.Tensor):
            _watch(item.grad_fn)
            return item.clone()
        return item

    return torch.utils._pytree.tree_map(leaf, value)


def _watch(root: Any) -> None:
    """Autograd keeps a first gradient as `.grad` where it lies, and adds the later ones to it."""
    nodes = [root]
    while nodes:
        node = nodes.pop()
        if node is not None and node.next_functions and __name__ not in node.metadata:
            node.metadata[__name__] = True
            if node.name() == "CompiledFunctionBackward":
                node.register_hook(_copies)
            nodes += (earlier for earlier, _ in node.next_functions)


def _copies(gradients: Sequence[torch.Tensor | None], _: Any) -> tuple[torch.Tensor | None, ...]:
    return tuple(None if gradient is None else gradient.clone() for gradient in gradients)
