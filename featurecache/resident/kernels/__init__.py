"""Triton kernels. Each says why its programs, which run in any order and at once, cannot conflict."""

import threading
from typing import Any

import triton

from ...samplers import setting

_launching = threading.Lock()  # Triton's interpreter keeps its state in globals


def launch(kernel: Any, items: int, each: int, *args: Any, most: int | None = None, **constants: Any) -> None:
    """Start a program for `each` of the items, or `most` programs that share them out."""
    programs = triton.cdiv(items, each)
    if programs:
        with _launching:
            kernel[(min(programs, most or programs),)](*args, **constants)


def launch_flat(kernel: Any, items: int, *args: Any, **constants: Any) -> None:
    """Launch a kernel whose programs each take a `BLOCK` of a list."""
    block = setting("index.block")
    launch(kernel, items, block, *args, BLOCK=block, num_warps=setting("index.warps"), **constants)
