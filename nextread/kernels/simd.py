"""Instructions that numba lacks: sixteen numbers at a time, in whatever registers the processor has, and prefetching.

Vectors add, subtract, multiply and divide with each other and with numbers. Offsets count items from an array's start,
whatever its shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from nextread.kernels.jit import inline

WIDTH = 16
MASK_BYTES = 64
Vector = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_HALVES = ir.VectorType(ir.IntType(16), WIDTH)  # bfloat16: a float's upper half


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("float32x16")
extending.register_model(_VectorType)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(builder: Any, number: Any, width: int = WIDTH) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, width)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return value if kind == _VECTOR else _spread(builder, context.cast(builder, value, kind, types.float32))


def _operation(build: Callable[..., Any], result: Any = _VECTOR) -> Any:
    """Make a kernel function of `build(builder, *vectors)`, for up to three vectors or numbers."""

    def typed(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return build(builder, *(_vector(context, builder, *pair) for pair in zip(kinds, values, strict=True)))

        return result(*kinds), generate

    by_arguments = (lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c))
    return extending.intrinsic(by_arguments[build.__code__.co_argcount - 2])


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v16f32"), vectors)


def _total(builder: Any, vector: Any) -> Any:
    for half in (8, 4, 2, 1):
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, _INTS([at ^ half for at in range(WIDTH)])))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(WIDTH)), ir.IntType(64))


def _log2(builder: Any, vector: Any) -> Any:
    """A float's bits, read as an integer, are its logarithm: exact at powers of two, and straight between them."""
    bits = builder.sitofp(builder.sub(builder.bitcast(vector, _INTS), _INTS(127 << 23)), _FLOATS)
    return builder.fmul(bits, _FLOATS(2.0**-23))


def _exp2(builder: Any, vector: Any) -> Any:
    """For powers from -126 up, to within 0.3%: the whole part goes into the exponent, the rest through a parabola."""
    whole = _call(builder, "floor", vector)
    rest = builder.fsub(vector, whole)
    curve = _call(
        builder, "fmuladd", _call(builder, "fmuladd", rest, _FLOATS(0.34375), _FLOATS(0.65625)), rest, _FLOATS(1.0)
    )
    exponent = builder.shl(builder.fptosi(whole, _INTS), _INTS(23))
    return builder.bitcast(builder.add(builder.bitcast(curve, _INTS), exponent), _FLOATS)


splat = _operation(lambda _builder, number: number)
fma = _operation(lambda builder, left, right, addend: _call(builder, "fmuladd", left, right, addend))
sqrt = _operation(lambda builder, vector: _call(builder, "sqrt", vector))
where_positive = _operation(
    lambda builder, test, vector: builder.select(builder.fcmp_ordered(">", test, _FLOATS(0.0)), vector, _FLOATS(0.0))
)
mask_above = _operation(
    lambda builder, left, right: _bits(builder, builder.fcmp_ordered(">", left, right)), types.int64
)
rough_log2 = _operation(_log2)
exp2 = _operation(_exp2)
maximum = _operation(lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
first = _operation(lambda builder, vector: builder.extract_element(vector, ir.IntType(32)(0)), types.float32)
total = _operation(_total, types.float32)


def _of_bits(build: Callable[[Any, Any], Any]) -> Any:
    return extending.intrinsic(lambda _, bits: (types.int64(types.int64), lambda *call: build(call[1], call[3][0])))


count_bits = _of_bits(lambda builder, bits: builder.ctpop(bits))
lowest_bit = _of_bits(lambda builder, bits: builder.cttz(bits, cgutils.true_bit))  # of a number that is not 0


def _overload(symbols: tuple[Any, ...], instruction: str) -> None:
    operation = _operation(lambda builder, left, right: getattr(builder, instruction)(left, right))
    for symbol in symbols:
        extending.overload(symbol, jit_options={"_nrt": False, "forceinline": True})(
            lambda left, right: (lambda left, right: operation(left, right)) if _VECTOR in (left, right) else None
        )


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub, operator.isub), "fsub")
_overload((operator.mul, operator.imul), "fmul")
_overload((operator.truediv,), "fdiv")


def _item(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], kinds[1], types.int64)])


def _pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    kind = {types.float32: _FLOATS, types.int32: _INTS, types.uint16: _HALVES, types.uint8: _BYTES}[kinds[0].dtype]
    return builder.bitcast(_item(context, builder, kinds, values), kind.as_pointer())


def _load(_typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_pointer(context, builder, signature.args, values), align=2)
        if loaded.type == _HALVES:
            return builder.bitcast(builder.shl(builder.zext(loaded, _INTS), _INTS(16)), _FLOATS)
        return builder.sitofp(loaded, _FLOATS) if loaded.type == _INTS else loaded

    return _VECTOR(array, offset), generate


def _store(_typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[2]
        if array.dtype == types.uint16:
            rounded = builder.add(builder.bitcast(value, _INTS), _INTS(1 << 15))
            value = builder.trunc(builder.lshr(rounded, _INTS(16)), _HALVES)
        builder.store(value, _pointer(context, builder, signature.args, values), align=2)
        return context.get_dummy_value()

    return types.none(array, offset, vector), generate


def _copy_bytes(_typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_pointer(context, builder, signature.args[2:], values[2:]), align=1)
        builder.store(loaded, _pointer(context, builder, signature.args, values), align=1)
        return context.get_dummy_value()

    return types.none(target, at, source, start), generate


def _move_items(_typing: Any, array: Any, to: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        target, source = (_item(context, builder, (array, types.int64), (values[0], at)) for at in values[1:3])
        cgutils.raw_memmove(builder, target, source, values[3], array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64, types.int64), generate


def _mask_equal(_typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_pointer(context, builder, signature.args, values), align=4)
        equal = builder.icmp_signed(
            "==", loaded, _spread(builder, context.cast(builder, values[2], value, types.int32))
        )
        return _bits(builder, equal)

    return types.int64(array, offset, value), generate


def _mask_bytes(_typing: Any, array: Any, offset: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), MASK_BYTES)
        loaded = builder.load(
            builder.bitcast(_item(context, builder, signature.args, values), kind.as_pointer()), align=1
        )
        lows, highs = (_spread(builder, builder.trunc(bound, kind.element), MASK_BYTES) for bound in values[2:])
        inside = builder.and_(builder.icmp_unsigned(">=", loaded, lows), builder.icmp_unsigned("<=", loaded, highs))
        return builder.bitcast(inside, ir.IntType(MASK_BYTES))

    return types.int64(array, offset, types.int64, types.int64), generate


def _prefetch(_typing: Any, array: Any, row: Any, beyond: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        word = ir.IntType(32)
        index, extra = (
            context.cast(builder, *pair, types.int64) for pair in zip(values[1:], (row, beyond), strict=True)
        )
        offset = builder.add(builder.mul(index, builder.extract_value(parts.strides, 0)), extra)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        address = builder.gep(builder.bitcast(parts.data, cgutils.voidptr_t), [offset])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every level, as data
        return context.get_dummy_value()

    return types.none(array, row, beyond), generate


_prefetch_line = extending.intrinsic(_prefetch)
mask_equal = extending.intrinsic(_mask_equal)
"""`mask_equal(ints, offset, value)` has a bit for each of sixteen int32 that equals `value`."""
mask_bytes = extending.intrinsic(_mask_bytes)
"""`mask_bytes(data, offset, low, high)` has a bit for each of `MASK_BYTES` bytes that is from `low` to `high`."""
move_items = extending.intrinsic(_move_items)
"""`move_items(array, to, start, count)` copies a stretch within an array. The two may overlap."""
copy_bytes = extending.intrinsic(_copy_bytes)
"""`copy_bytes(target, at, source, start)` copies sixteen bytes."""
load = extending.intrinsic(_load)
"""`load(array, offset)` reads float32, int32, or bfloat16 kept as uint16."""
store = extending.intrinsic(_store)
"""`store(array, offset, vector)` writes float32, or bfloat16 kept as uint16."""


@inline
def add_to(array: Any, offset: int, factor: Any, vector: Vector) -> None:
    store(array, offset, fma(factor, vector, load(array, offset)))


@inline
def prefetch(array: Any, row: int, size: int) -> None:
    """Start to bring `size` bytes from `array[row]` on into the cache, and do not wait. No address is an error."""
    for beyond in range(0, size, 64):
        _prefetch_line(array, row, beyond)
