"""How kernels are compiled, and the machine instructions that Numba does not expose."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..tuning import symbol

F = TypeVar("F", bound=Callable[..., Any])

_I32, _I64, _I128 = ir.IntType(32), ir.IntType(64), ir.IntType(128)
_BYTES = ir.IntType(8).as_pointer()

_WRITER = os.urandom(4).hex()


def _compile(function: F, **options: bool) -> F:
    # Most kernels never allocate, so reference counting (an atomic for each array passed on) is turned off.
    compiled = numba.njit(error_model="numpy", **{"_nrt": False} | options)(function)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles
        compiled.enable_caching()
        # Numba numbers its files without a lock, so ranks that start together could swap their signatures.
        files = compiled._cache._cache_file
        files._data_name_pattern = files._data_name_pattern.replace(".nbc", f".{_WRITER}.nbc")
    return compiled


def kernel(function: F) -> F:
    """Compile a loop that releases the GIL and is cached on disk."""
    return _compile(function, nogil=True)


def allocating_kernel(function: F) -> F:
    """Compile a kernel that may make arrays."""
    return _compile(function, nogil=True, _nrt=True)


def helper(function: F) -> F:
    """Compile a few instructions that kernels inline. Called from Python, it keeps the GIL."""
    return _compile(function, forceinline=True)


def _instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(define)


def tuned(name: str) -> Callable[[], int]:
    """A function with which kernels read a setting."""
    linked = symbol(name)

    def read(_: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = builder.load(context.get_c_value(builder, _I64, linked))
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
            return value

        return types.int64(), emit

    return _instruction(read)


def _emit_prefetch(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_BYTES, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    read, every_level, data = _I32(0), _I32(3), _I32(1)
    builder.call(function, [pointer, read, every_level, data])


@_instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the CPU's cache. An index out of bounds is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        view = context.make_array(array)(context, builder, args[0])
        position = context.cast(builder, args[1], index, types.intp)
        pointer = cgutils.get_item_pointer(context, builder, array, view, [position])
        _emit_prefetch(builder, builder.bitcast(pointer, _BYTES))

    return types.void(array, index), emit


@_instruction
def prefetch_address(_: Any, address: Any) -> Any:
    """Start loading the cache line at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_prefetch(builder, builder.inttoptr(args[0], _BYTES))

    return types.void(types.int64), emit


@_instruction
def array_at(_: Any, address: Any, like: Any) -> Any:
    """An address as a pointer to elements of an array's dtype, to be indexed."""
    pointer = types.CPointer(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64, like), emit


@_instruction
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of an unsigned 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(builder.zext(args[0], _I128), builder.zext(args[1], _I128))
        return builder.trunc(builder.lshr(product, _I128(64)), _I64)

    return types.uint64(types.uint64, types.uint64), emit


@_instruction
def trailing_zeros(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), emit


@_instruction
def select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, without a branch that a coin-flip condition would mispredict."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), emit


@_instruction
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    """`memcpy` between two addresses."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to, origin = (builder.inttoptr(address, _BYTES) for address in args[:2])
        cgutils.raw_memcpy(builder, to, origin, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@_instruction
def stream_16_bytes(_: Any, target: Any, source: Any) -> Any:
    """Copy 16 bytes to an aligned address without loading it into the CPU's cache. See `fence`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to, origin = (builder.inttoptr(address, ir.VectorType(_I64, 2).as_pointer()) for address in args)
        store = builder.store(builder.load(origin, align=1), to, align=16)
        store.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return types.void(types.int64, types.int64), emit


@_instruction
def fence(_: Any) -> Any:
    """Make streamed stores visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit
