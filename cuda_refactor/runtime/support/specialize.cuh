namespace cuda_refactor {
#ifdef __CUDA_ARCH__
template <typename Item> __device__ __forceinline__ bool is_in(Memory memory, Item *buffer) {
    return memory == Shared ? __isShared((const void *)buffer) : __isLocal((const void *)buffer);
}
template <typename Item> __device__ __forceinline__ void pin(Memory memory, Item *&buffer) {  // Tells the compiler.
    extern __shared__ __align__(16) char cuda_refactor_slices[];
    if (memory == Shared) buffer = (Item *)(cuda_refactor_slices + (int)((char *)buffer - cuda_refactor_slices));
    else buffer = (Item *)__cvta_local_to_generic((unsigned)__cvta_generic_to_local((const void *)buffer));
}
#endif
// Runs `body`, compiled once for each memory that the buffers can be in: generic loads take up to twice as long.
template <typename Body, typename... Buffers>
CUDA_REFACTOR_INLINE auto specialize(Body body, Buffers &&...buffers) -> decltype(body()) {
    using Each = bool[sizeof...(buffers)];
#ifdef __CUDA_ARCH__
    bool shared = true, stack = true;
    (void)Each{(shared &= is_in(Shared, buffers), stack &= is_in(Stack, buffers))...};
    if (shared) return (void)Each{(pin(Shared, buffers), true)...}, body();
    if (stack) return (void)Each{(pin(Stack, buffers), true)...}, body();
#endif
    return (void)Each{((void)buffers, true)...}, body();
}
}  // namespace cuda_refactor
