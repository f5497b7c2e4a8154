"""Vectors of float32 for numba kernels.

numba vectorises simple loops by itself, but cannot keep a block of sums in registers. These few
operations can, and LLVM maps them to whatever the CPU has (AVX-512, AVX2 or NEON). An index counts
elements from the start of a C-contiguous array, whatever its shape, and **is not checked**.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from glvm_det.compiling import compiled

LANES = 16
"""The floats in the widest register. Arrays read in vectors are padded to a multiple of it."""

REGISTER = LANES if binding.get_host_cpu_features().get("avx512f") else LANES // 2
"""The floats in a vector that is narrow enough for 16 of them to fit in this CPU's registers."""

kernel = compiled(error_model="numpy")
"""Compiles a function in which a division by zero gives inf or NaN, as it does in NumPy."""

inlined = njit(_nrt=False, forceinline=True, error_model="numpy")
"""Compiles a helper into its callers, without reference counts, which would outweigh its work."""


def round_up(count: int, multiple: int = LANES) -> int:
    """Give the smallest multiple that is not below ``count``."""
    return -(-count // multiple) * multiple


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: _Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.llvm.as_pointer())


def _repeat(builder: Any, value: Any, vector: _Vector) -> Any:
    first = builder.insert_element(vector.llvm(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.lanes)(None))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Read ``lanes`` (a constant) consecutive floats."""
    if not (_is_floats(array) and isinstance(lanes, types.IntegerLiteral)):
        return None
    vector = _Vector(lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return vector(array, types.intp, lanes), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to consecutive floats."""
    if not _is_floats(array):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """Repeat one number ``lanes`` (a constant) times."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _Vector(lanes.literal_value)

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _repeat(builder, args[0], vector)

    return vector(types.float32, lanes), generate


@intrinsic
def element(_: Any, array: Any, index: Any) -> Any:
    """Read one float."""
    if not _is_floats(array):
        return None

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [args[1]]))

    return types.float32(array, types.intp), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Sum the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), vector.llvm])
        name = f"llvm.vector.reduce.fadd.v{vector.lanes}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.FloatType()(-0.0), args[0]], fastmath=("reassoc",))

    return types.float32(vector), generate


def _lanewise(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Make ``function`` work on a vector and either a vector or a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            second = args[1] if right == left else _repeat(builder, args[1], left)
            return emit(builder, args[0], second)

        return left(left, left if right == left else types.float32), generate

    @overload(function)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (lambda left, right: apply(left, right)) if isinstance(left, _Vector) else None


_FUSED = ("contract",)
_lanewise(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_lanewise(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_lanewise(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_lanewise(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_lanewise(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
