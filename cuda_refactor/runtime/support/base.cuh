#ifdef __CUDACC__
#define CUDA_REFACTOR_INLINE __host__ __device__ __forceinline__
#else
#include <stdlib.h>
#define CUDA_REFACTOR_INLINE inline
#endif
