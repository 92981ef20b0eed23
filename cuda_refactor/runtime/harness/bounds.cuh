// Put before an original file to find the generated inputs that overrun a fixed array. memcheck cannot see that.
#if !defined(CUDA_REFACTOR_BOUNDS) && defined(__CUDACC__)
#define CUDA_REFACTOR_BOUNDS
#include <stdio.h>
extern "C++" {
static __host__ __device__ __attribute__((unused)) long long cuda_refactor_index(long long index, long long count) {
    if (index >= 0 && index < count) return index;
    printf("cuda-refactor overran an array\n");
#ifdef __CUDA_ARCH__
    asm volatile("exit;");
#endif
    return 0;
}
}
#endif
