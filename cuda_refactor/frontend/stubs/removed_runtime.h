// Runtime calls that CUDA 13 removed.
#pragma once
#if CUDART_VERSION >= 13000
extern "C" {
cudaError_t cudaThreadSynchronize(void), cudaThreadExit(void);
cudaError_t cudaThreadSetLimit(cudaLimit, size_t), cudaThreadGetLimit(size_t *, cudaLimit);
cudaError_t cudaThreadSetCacheConfig(cudaFuncCache), cudaThreadGetCacheConfig(cudaFuncCache *);
}
#endif
