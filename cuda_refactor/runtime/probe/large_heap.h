/* Included before each file of an original that faults, as it does where `new` finds the device heap full. Valid C. */
#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
static const cudaError_t cuda_refactor_large_heap = cudaDeviceSetLimit(cudaLimitMallocHeapSize, (size_t)1 << 30);
#endif
