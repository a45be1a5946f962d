"""Python objects that kernels can use: declared as annotated classes, and passed as one pointer.

A `Struct` keeps its numbers, and the addresses of its arrays and inner structs, in a header of 64-bit words. Unlike
tuples and structrefs, it costs nothing to pass or to open, and a kernel can call a model whose type it does not know.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, get_origin, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import callconv, cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array
from numpy.typing import DTypeLike, NDArray

from nextread.kernels.cache import cache_for
from nextread.kernels.jit import OPTIONS


class Layout(NamedTuple):
    """Marks a field as a contiguous array."""

    dtype: DTypeLike
    dimensions: int = 1


Bytes = Annotated[NDArray[np.uint8], Layout(np.uint8)]
Ints = Annotated[NDArray[np.int32], Layout(np.int32)]
Ints2 = Annotated[NDArray[np.int32], Layout(np.int32, 2)]
Ints3 = Annotated[NDArray[np.int32], Layout(np.int32, 3)]
Longs = Annotated[NDArray[np.int64], Layout(np.int64)]
Longs2 = Annotated[NDArray[np.int64], Layout(np.int64, 2)]
Floats = Annotated[NDArray[np.float32], Layout(np.float32)]
Floats2 = Annotated[NDArray[np.float32], Layout(np.float32, 2)]
Doubles = Annotated[NDArray[np.float64], Layout(np.float64)]
Records = NDArray[Any]
Record = Any  # one of them; in a kernel its fields are attributes

_WORD = ir.IntType(64)
_HOOK = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4)
_PYTHON_FAILED = -100  # a status that numba does not use
_python_error = threading.local()
_compiled_hooks: list[Any] = []  # their code must outlive their addresses


class StructType(types.Type):  # type: ignore[misc]
    """What numba knows of a `Struct` class."""

    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields  # name: place in the header, numba type
        super().__init__(name)


class Struct:
    """Fields annotated as `int`, `float`, an array or a struct are shared with kernels. Numbers start at 0."""

    _numba_type_: ClassVar[Any]
    _words: ClassVar[int]

    def __init_subclass__(cls) -> None:
        fields = {}
        place = 0
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if (kind := _numba_type(hint)) is not None:
                fields[name] = place, kind
                setattr(cls, name, _number(place, hint) if hint in (int, float) else _Pointer(name, place, kind))
                place += 1 + getattr(kind, "ndim", 0)
        cls._numba_type_ = StructType(f"{cls.__module__}.{cls.__name__}", fields)
        cls._words = place

    def __new__(cls, *_arguments: Any, **_keywords: Any) -> Any:
        self = super().__new__(cls)
        header = np.zeros(cls._words, np.int64)
        vars(self).update(_header={int: header.data, float: header.view(np.float64).data}, _address=header.ctypes.data)
        return self

    @property
    def address(self) -> int:
        return int(vars(self)["_address"])


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        dtype, dimensions = hint.__metadata__[0]
        return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")
    if hint in (int, float):
        return types.int64 if hint is int else types.float64
    return hint._numba_type_ if get_origin(hint) is None and issubclass(hint, Struct) else None


def _number(place: int, kind: type) -> property:
    def store(self: Any, value: Any) -> None:
        self._header[kind][place] = kind(value)

    return property(lambda self: self._header[kind][place], store)


class _Pointer:
    """A field that holds an array or a struct. It has no `__get__`, so it is read as fast as any attribute."""

    def __init__(self, name: str, place: int, kind: Any) -> None:
        self._name = name
        self._place = place
        self._kind = kind

    def __set__(self, owner: Any, value: Any) -> None:
        if numba.typeof(value) != self._kind:
            raise TypeError(f"{self._name} must be {self._kind}, not {numba.typeof(value)}")
        vars(owner)[self._name] = value
        words = (value.address,) if isinstance(value, Struct) else (value.ctypes.data, *value.shape)
        for at, word in enumerate(words, self._place):
            owner._header[int][at] = word


extending.register_model(StructType)(extending.models.OpaqueModel)


@extending.infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields[name][1] if name in struct.fields else None


def _slot(builder: Any, header: Any, place: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(header, [_WORD(8 * place)]), kind.as_pointer())


def _get_field(context: Any, builder: Any, struct: StructType, header: Any, name: str) -> Any:
    place, kind = struct.fields[name]
    if isinstance(kind, types.Number):
        return builder.load(_slot(builder, header, place, context.get_value_type(kind)))

    def constant(at: int, kind: Any) -> Any:
        value = builder.load(_slot(builder, header, at, kind))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # kernels cannot move an array
        return value

    if isinstance(kind, StructType):
        return constant(place, header.type)
    array = context.make_array(kind)(context, builder)
    item = context.get_data_type(kind.dtype)
    shape = [constant(place + 1 + axis, _WORD) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, constant(place, item.as_pointer()), shape, strides, strides[-1], meminfo=None)
    return array._getvalue()


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    place, kind = signature.args[0].fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    builder.store(value, _slot(builder, arguments[0], place, value.type))


def _unbox(_struct: StructType, instance: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(instance, "_address")
    header = call.pyapi.long_as_voidptr(address)
    call.pyapi.decref(address)
    return extending.NativeValue(header)


extending.lower_getattr_generic(StructType)(_get_field)
extending.lower_setattr_generic(StructType)(_set_field)
extending.unbox(StructType)(_unbox)


def _struct_at(_typing: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return kind.instance_type(address, kind), generate


struct_at = extending.intrinsic(_struct_at)
"""In a kernel, `struct_at(address, Class._numba_type_)` is the struct that lives there."""


def _call_hook(_typing: Any, hook: Any, owner: Any, argument: Any) -> Any:
    """Hooks follow numba's own calling convention, in which a function returns a status."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kinds = (argument, argument)  # every struct is the same kind of pointer
        function = builder.inttoptr(arguments[0], convention.get_function_type(types.none, kinds).as_pointer())
        result = cgutils.alloca_once(builder, cgutils.voidptr_t)
        error = cgutils.alloca_once(builder, function.type.pointee.args[1].pointee)
        code = builder.call(function, [result, error, builder.inttoptr(arguments[1], arguments[2].type), arguments[2]])
        status = convention._get_return_status(builder, code, builder.load(error))
        in_python = builder.icmp_signed("==", code, code.type(_PYTHON_FAILED))
        with cgutils.if_unlikely(builder, status.is_python_exc):  # the interpreter holds it, so it cannot wait
            convention.return_status_propagate(builder, status)
        failure = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, _WORD), _WORD(0))
        return builder.select(in_python, _WORD(_PYTHON_FAILED), failure)

    return types.int64(hook, owner, argument), generate


call_hook = extending.intrinsic(_call_hook)
"""In a kernel, `call_hook(hook's address, owner's address, argument)` runs a hook. It returns 0, or its failure."""


def _raise_failure(_typing: Any, failure: Any) -> Any:
    """The failure of a compiled hook is the address of numba's constant description of the exception."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        with builder.if_then(builder.icmp_signed("==", arguments[0], _WORD(_PYTHON_FAILED))):
            python = context.get_python_api(builder)
            module = python.import_module(context.insert_const_string(builder.module, __name__))
            python.call_method(module, _raise_python_error.__name__)
            python.decref(module)
            convention.return_exc(builder)
        with builder.if_then(builder.icmp_signed("!=", arguments[0], _WORD(0))):
            description = builder.inttoptr(arguments[0], callconv.excinfo_ptr_t)
            status = convention._get_return_status(builder, callconv.RETCODE_USEREXC, description)
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(failure), generate


raise_failure = extending.intrinsic(_raise_failure)
"""In a kernel, `raise_failure(failure)` raises what the hook did. It works for the latest failure only."""


@cache
def compile_hook(function: Callable[[Any, Any], None], owner: Any, argument: Any) -> int:
    """Compile a function of two `Struct` classes on its own, and return the address that `call_hook` takes."""
    signature = types.none(owner._numba_type_, argument._numba_type_)
    with cache_for(function, owner, argument):
        [compiled] = numba.njit(signature, cache=True, no_cfunc_wrapper=True, **OPTIONS)(function).overloads.values()
    _compiled_hooks.append(compiled)
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


class PythonHook:
    """A Python function as a hook. Its `address` is valid for as long as this object lives."""

    def __init__(self, function: Callable[[], None]) -> None:
        def call(*_pointers: int) -> int:
            try:
                function()
            except BaseException as error:  # ctypes would print it and carry on
                _python_error.value = error
                return _PYTHON_FAILED
            return 0

        self._callback = _HOOK(call)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0


def _raise_python_error() -> None:
    raise vars(_python_error).pop("value")
