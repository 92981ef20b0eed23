namespace cuda_refactor {
// For specialize(): a buffer that is expected `count` elements after an earlier one. With a constant distance, the
// compiler can load from one ahead of its stores to the other.
template <typename Before, typename Item> struct After {
    Before *&before;
    size_t count;
    Item *&buffer;
    CUDA_REFACTOR_INLINE void operator=(Item *known) { buffer = known; }
};
template <typename Before, typename Item>
CUDA_REFACTOR_INLINE After<Before, Item> after(Before *&before, size_t count, Item *&buffer) {
    return {before, count, buffer};
}
#ifdef __CUDA_ARCH__
template <typename Before, typename Item> __device__ __forceinline__ bool is_in(Memory memory, After<Before, Item> it) {
    return is_in(memory, it.buffer) && (size_t)it.buffer - (size_t)it.before == it.count * sizeof(Before);
}
template <typename Before, typename Item> __device__ __forceinline__ Item *known_in(Memory, After<Before, Item> it) {
    return (Item *)(it.before + it.count);
}
#endif
}  // namespace cuda_refactor
