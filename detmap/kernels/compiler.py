"""Compiling a kernel to a self-contained C function. Only this module uses Numba's internals."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from detmap.kernels import bits, plain

# No fastmath, which would change last bits. No reference counts or zero-division errors,
# which would tie the machine code to Numba's runtime.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_I1, _I64, _I128 = ir.IntType(1), ir.IntType(64), ir.IntType(128)


@intrinsic
def _word_at(typing_context: Any, text: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), _I64.as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, types.int64), emit


@intrinsic
def _trailing_zeros(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], _I1(0))


@intrinsic
def _leading_zeros(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctlz(args[0], _I1(0))


@intrinsic
def _multiply_high(typing_context: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(builder.zext(args[0], _I128), builder.zext(args[1], _I128))
        return builder.trunc(builder.lshr(product, _I128(64)), _I64)

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def _touching_lanes(
    typing_context: Any, bounds: Any, node: Any, left: Any, top: Any, right: Any, bottom: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, picks = ir.VectorType(ir.FloatType(), 16), ir.VectorType(ir.IntType(32), 16)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        sides = builder.gep(
            builder.bitcast(data, lanes.as_pointer()), [builder.mul(args[1], _I64(4))]
        )
        tests = []
        for side, (relation, edge) in enumerate(
            zip(["<=", "<=", ">=", ">="], args[4:] + args[2:4], strict=True)
        ):
            single = builder.insert_element(lanes(None), edge, _I64(0))
            stored = builder.load(builder.gep(sides, [_I64(side)]), align=4)
            repeated = builder.shuffle_vector(single, single, picks(None))
            tests.append(builder.fcmp_ordered(relation, stored, repeated))
        touching = functools.reduce(builder.and_, tests)
        return builder.zext(builder.bitcast(touching, ir.IntType(16)), _I64)

    return types.uint64(bounds, types.uint64, *[types.float32] * 4), emit


@intrinsic
def _bytes_between(typing_context: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, picks = ir.VectorType(ir.IntType(8), 64), ir.VectorType(ir.IntType(32), 64)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), lanes.as_pointer())
        stored, tests = builder.load(address, align=1), []
        for relation, bound in (">=", args[2]), ("<=", args[3]):
            single = builder.insert_element(
                lanes(None), builder.trunc(bound, lanes.element), _I64(0)
            )
            repeated = builder.shuffle_vector(single, single, picks(None))
            tests.append(builder.icmp_unsigned(relation, stored, repeated))
        return builder.bitcast(builder.and_(*tests), _I64)

    return types.uint64(text, *[types.int64] * 3), emit


_INSTRUCTIONS: dict[object, object] = {
    bits.bytes_between: _bytes_between,
    bits.word_at: _word_at,
    bits.trailing_zeros: _trailing_zeros,
    bits.leading_zeros: _leading_zeros,
    bits.multiply_high: _multiply_high,
    bits.touching_lanes: _touching_lanes,
}


@functools.cache
def _callee(function: Any) -> Any:
    if function in _INSTRUCTIONS:
        return _INSTRUCTIONS[function]
    jit = numba.njit(
        plain.signature(function), no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return jit(plain.linked(function, _callee))


def as_c_function(function: Any) -> Any:
    """Compile a kernel to a C function that reads its arguments from a block of 8-byte slots.

    A scalar takes one slot. An array takes one for its address and one per dimension.
    """
    body, kinds = _callee(function), plain.signature(function)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slots = (builder.load(builder.gep(args[0], [_I64(slot)])) for slot in itertools.count())
        values = [_argument(context, builder, kind, slots) for kind in kinds]
        return context.make_tuple(builder, signature.return_type, values)

    unpack = intrinsic(lambda typing_context, block: (types.Tuple(kinds)(block), emit))

    def entry(block: Any) -> Any:
        return body(*unpack(block))

    returned = types.void if function.__annotations__["return"] == "None" else types.int64
    return numba.cfunc(returned(types.CPointer(types.int64)), **_OPTIONS)(entry)


def _argument(context: Any, builder: Any, kind: Any, slots: Iterator[Any]) -> Any:
    if not isinstance(kind, types.Array):
        return builder.bitcast(next(slots), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    item = context.get_data_type(kind.dtype)
    data = builder.inttoptr(next(slots), item.as_pointer())
    shape = [next(slots) for _ in range(kind.ndim)]
    strides = [_I64(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()
