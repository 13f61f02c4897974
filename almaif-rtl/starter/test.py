"""Calls the kernel as any OpenCL program would."""

import numpy as np
import pyopencl as cl
from model import model

context = cl.Context(cl.get_platforms()[0].get_devices(cl.device_type.CUSTOM)[:1])
queue = cl.CommandQueue(context)
name = "user_starter"
kernel = cl.Kernel(cl.create_program_with_built_in_kernels(context, context.devices, name), name)

pixels, amount = np.arange(0, 256, 15, dtype=np.uint8), 100
out = np.empty_like(pixels)
source = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=pixels)
result = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, out.nbytes)
kernel(queue, pixels.shape, None, source, result, np.uint8(amount))
cl.enqueue_copy(queue, out, result)

assert out.tolist() == model(pixels.tolist(), amount), out
print("passed:", *out)
