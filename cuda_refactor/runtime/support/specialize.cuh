namespace cuda_refactor {
#ifdef __CUDA_ARCH__
template <typename Item> __device__ __forceinline__ bool is_in(Memory memory, Item *buffer) {
    return memory == Shared ? __isShared((const void *)buffer) : __isLocal((const void *)buffer);
}
// The same address, worked out in a way that tells the compiler its memory. By reference, nvcc unrolls fewer loops.
template <typename Item> __device__ __forceinline__ Item *known_in(Memory memory, Item *buffer) {
    extern __shared__ __align__(16) char cuda_refactor_slices[];
    if (memory == Shared) return (Item *)(cuda_refactor_slices + (int)((char *)buffer - cuda_refactor_slices));
    return (Item *)__cvta_local_to_generic((unsigned)__cvta_generic_to_local((const void *)buffer));
}
#endif
// Runs `body`, compiled once for each memory that the buffers can be in: generic loads take up to twice as long.
template <typename Body, typename... Buffers>
CUDA_REFACTOR_INLINE auto specialize(Body body, Buffers &&...buffers) -> decltype(body()) {
    using Each = bool[sizeof...(buffers)];
#ifdef __CUDA_ARCH__
    bool shared = true, stack = true;
    (void)Each{(shared &= is_in(Shared, buffers), stack &= is_in(Stack, buffers))...};
    if (shared) return (void)Each{(buffers = known_in(Shared, buffers), true)...}, body();
    if (stack) return (void)Each{(buffers = known_in(Stack, buffers), true)...}, body();
#endif
    return (void)Each{((void)buffers, true)...}, body();
}
}  // namespace cuda_refactor
