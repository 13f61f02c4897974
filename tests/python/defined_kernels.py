"""Calls cl_exp_tensor and cl_exp_defined_builtin_kernels through the ICD loader, for pyopencl."""

import ctypes
from ctypes import c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

import pyopencl as cl
from numpy.typing import NDArray

GEMM, MATMUL, COLOR_CONVERT = 38, 39, 43
FP16, FP32 = 13, 14
BLAS, PITCHED, ML = 1, 2, 3
MEM_TENSOR, TENSOR_VIEW = 0x8000, 0x1234_0001

LOADER = ctypes.CDLL("libOpenCL.so.1")


class Layout(ctypes.Structure):
    _fields_ = (("leading_dims", c_uint32 * 20), ("leading_strides", c_uint64 * 20))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("rank", c_uint32),
        ("dtype", c_uint32),
        ("properties", c_uint64 * 16),
        ("shape", c_uint64 * 20),
        ("layout", ctypes.POINTER(Layout)),
        ("layout_type", c_uint32),
    )


class Matmul(ctypes.Structure):
    _fields_ = (("tensors", Tensor * 3), ("trans", c_uint32 * 2), ("properties", c_uint64 * 16))


class Gemm(ctypes.Structure):
    _fields_ = (
        ("tensors", Tensor * 4),
        ("trans", c_uint32 * 2),
        ("factors", c_uint64 * 2),
        ("properties", c_uint64 * 16),
    )


class StatusError(Exception):
    """Its argument is OpenCL's error code."""


def tensor(shape: tuple[int, ...], kind: int, dims: list[int], strides: list[int]) -> Tensor:
    layout = ctypes.pointer(Layout(tuple(dims), tuple(strides)))
    return Tensor(len(shape), FP32, (), shape, layout, kind)


def created(function: Any, *arguments: object) -> int:
    """Calls a function that returns a handle, and has its status as its last argument."""
    status = c_int32()
    function.restype = c_void_p
    handle: int = function(*arguments, ctypes.byref(status))
    if status.value:
        raise StatusError(status.value)
    return handle


def buffer(context: cl.Context, description: Tensor, data: NDArray[Any]) -> cl.Buffer:
    handle = created(
        LOADER.clCreateBufferWithProperties,
        c_void_p(context.int_ptr),
        (c_uint64 * 3)(MEM_TENSOR, ctypes.addressof(description), 0),
        c_uint64(cl.mem_flags.COPY_HOST_PTR),
        c_size_t(data.nbytes),
        c_void_p(data.ctypes.data),
    )
    return cl.Buffer.from_int_ptr(handle, retain=False)


def view(parent: cl.Buffer, origin: int, description: Tensor) -> cl.Buffer:
    region = (c_size_t * 2)(origin, ctypes.addressof(description))
    arguments = c_void_p(parent.int_ptr), c_uint64(0), c_uint32(TENSOR_VIEW), region
    return cl.Buffer.from_int_ptr(created(LOADER.clCreateSubBuffer, *arguments), retain=False)


def kernel(queue: cl.CommandQueue, number: int, attributes: Any, name: str = "mine") -> cl.Kernel:
    find = LOADER.clGetExtensionFunctionAddressForPlatform
    find.restype = c_void_p
    address = find(
        c_void_p(queue.device.platform.int_ptr), b"clCreateProgramWithDefinedBuiltInKernelsEXP"
    )
    support = c_int32(1)
    handle = created(
        ctypes.CFUNCTYPE(c_void_p, c_void_p, *[c_uint32, c_void_p] * 2, *[c_void_p] * 4)(address),
        queue.context.int_ptr,
        1,
        (c_void_p * 1)(queue.device.int_ptr),
        1,
        (c_uint32 * 1)(number),
        (ctypes.c_char_p * 1)(name.encode()),
        (c_void_p * 1)(ctypes.addressof(attributes)),
        ctypes.byref(support),
    )
    assert support.value == 0
    return cl.Kernel(cl.Program.from_int_ptr(handle, retain=False).build(), name)
