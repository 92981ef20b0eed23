// nvcc declares this in a header that Clang leaves out.
#pragma once
#pragma clang system_header
__device__ void *__nv_aligned_device_malloc(size_t, size_t);
