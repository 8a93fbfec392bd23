"""Running a compiled loop on PyTorch's threads.

Numba's `prange` compiles a loop twice, and slowly. Here the pool behind it calls the one serial form.
"""

import contextlib
import functools
import os
import threading
import types as python_types
from collections.abc import Iterator
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils

from refluid.kernels.compiler.decorators import OPTIONS, Kernel, inner, intrinsic
from refluid.kernels.compiler.numba_internals import cached_on_disk

# Waking a thread takes about as long as so many multiplications, or moves of a byte.
_WORK_PER_PART = 1 << 19
_FLUSH_BITS = 0x8040  # Of MXCSR: for results, and for operands.

# The pool ends the process if it is used after a fork, or on some systems by two threads at once.
_pool_owner = os.getpid()
_pool_in_use = threading.Lock()


def part_count(work: int, items: int) -> int:
    """Among how many of PyTorch's threads to divide `work`, which comes as so many items."""
    return max(min(torch.get_num_threads(), work // _WORK_PER_PART, items, _start_pool()), 1)


@functools.cache
def _start_pool() -> int:
    """The size of the pool. It shares OpenMP with PyTorch, whose thread count starting it resets."""
    threads = torch.get_num_threads()
    size: int = numba.get_num_threads()
    torch.set_num_threads(threads)
    return size


@contextlib.contextmanager
def _flushing_to_zero(context: Any, builder: Any) -> Iterator[None]:
    """Values below 1e-38 count as zero. A vanishing gradient is full of them, and x86 crawls on each."""
    if not context.codegen().magic_tuple()[0].startswith("x86_64"):
        yield
        return
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [word.as_pointer()])
    get, put = (
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}mxcsr")
        for name in ("st", "ld")
    )
    before = cgutils.alloca_once(builder, word)
    builder.call(get, [before])
    flushing = builder.or_(builder.load(before), word(_FLUSH_BITS))
    builder.call(put, [cgutils.alloca_once_value(builder, flushing)])
    yield
    builder.call(put, [before])


def _emit_task(context: Any, module: Any, loop: Any, shared_type: Any) -> Any:
    """The function that the pool calls. Its first argument holds the part's number as a pointer."""
    opaque = cgutils.voidptr_t
    kind = ir.FunctionType(ir.VoidType(), [opaque.as_pointer(), opaque, opaque, opaque])
    task = ir.Function(module, kind, "task")
    task.linkage = "internal"
    builder = ir.IRBuilder(task.append_basic_block())
    part = builder.ptrtoint(builder.load(task.args[0]), cgutils.intp_t)
    shared = builder.load(builder.bitcast(task.args[3], shared_type.as_pointer()))
    given = [part, *cgutils.unpack_tuple(builder, shared)]
    with _flushing_to_zero(context, builder):
        context.call_internal_no_propagate(builder, loop.fndesc, loop.signature, given)
    builder.ret_void()
    return task


@intrinsic
def _fan_out(typing: Any, function: Any, pooled: Any, arguments: Any) -> Any:
    """Call `function(part, *arguments)` for each part. The first argument is their number."""
    kinds = (types.intp, *arguments.types)
    function.dispatcher.compile(kinds)
    loop = function.dispatcher.overloads[kinds]

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        context.add_linking_libs([loop.library])
        opaque, number = cgutils.voidptr_t, cgutils.intp_t
        task = _emit_task(context, builder.module, loop, given[2].type)
        parts = builder.extract_value(given[2], 0)
        first = cgutils.alloca_once_value(builder, opaque(None))
        count, step, shared = (
            builder.bitcast(cgutils.alloca_once_value(builder, value), opaque)
            for value in (parts, number(1), given[2])
        )
        with builder.if_else(given[1]) as (together, in_turn):
            with together:
                kind = ir.FunctionType(ir.VoidType(), [opaque] * 5 + [number] * 3)
                pool = cgutils.get_or_insert_function(builder.module, kind, "numba_parallel_for")
                heads = (builder.bitcast(value, opaque) for value in (task, first))
                builder.call(pool, [*heads, count, step, shared, number(0), number(1), parts])
            with in_turn, cgutils.for_range(builder, parts) as part:
                builder.store(builder.inttoptr(part.index, opaque), first)
                builder.call(task, [first, count, step, shared])

    return types.void(function, types.boolean, arguments), generate


def _launch(pooled: bool, *arguments: Any) -> None:
    _fan_out(_loop, pooled, arguments)  # type: ignore[name-defined]  # noqa: F821


def threaded(function: Kernel) -> Kernel:
    """Compile `function(part, parts, ...)`, which must not allocate. Call it as `(parts, ...)`."""
    # Numba files its cache by the source file and the name, so the launcher takes the loop's.
    where = function.__code__
    code = _launch.__code__.replace(
        co_filename=where.co_filename, co_firstlineno=where.co_firstlineno
    )
    names = {"__name__": function.__module__, "_fan_out": _fan_out, "_loop": inner(function)}
    launcher = python_types.FunctionType(code, names)
    launcher.__qualname__ = f"{function.__qualname__}_launcher"
    launch = cached_on_disk(numba.njit(**OPTIONS)(launcher))

    def run(parts: int, *arguments: Any) -> None:
        if parts == 1 or os.getpid() != _pool_owner or not _pool_in_use.acquire(blocking=False):
            _start_pool()  # Linking needs its symbol, even if it is not used.
            launch(False, parts, *arguments)
            return
        try:
            launch(True, parts, *arguments)
        finally:
            _pool_in_use.release()

    return run
