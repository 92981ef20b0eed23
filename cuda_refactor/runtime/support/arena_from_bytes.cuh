namespace cuda_refactor {
// For a kernel whose signature is fixed, the launch's shared bytes say what it was given: slices, or with a remainder
// of 11 in 16, a kilobyte of stack for each 16. Any launch can pass those, so `stack_room` has to confirm them.
#ifdef __CUDACC__
__device__ __forceinline__ Arena arena_from_bytes(unsigned stack_room, bool per_block = false) {
    unsigned bytes = 0;
#ifdef __CUDA_ARCH__
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
#endif
    if (bytes % 16 == 11 && bytes / 16 * 1024 <= stack_room) return {Stack, bytes / 16 * 1024, 0, 0, nullptr};
    return {Shared, bytes / (per_block ? 1 : blockDim.x * blockDim.y * blockDim.z) / 4 * 4, 0, per_block, nullptr};
}
#endif
}  // namespace cuda_refactor
