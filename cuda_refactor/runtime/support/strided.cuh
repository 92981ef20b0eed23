namespace cuda_refactor {
// A buffer whose elements alternate with those of the warp's other threads: any subscripts then avoid bank conflicts,
// and equal ones coalesce. All buffers of the arena must be of this kind, with elements of one size.
template <typename Item> struct Strided {
    Item *data;
    int stride = 1;
    CUDA_REFACTOR_INLINE Strided(Scratch &scratch, size_t count, bool zeroed = false)
        : data(scratch.take<Item>(count + !count, 1)) {  // With whole elements only, threads keep to their places.
#ifdef __CUDA_ARCH__
        const Arena *arena = scratch.arena;
        if (arena && arena->memory != Stack && in_arena(scratch, data)) {
            const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
            const unsigned lane = thread % 32, lanes = min(32u, blockDim.x * blockDim.y * blockDim.z - (thread - lane));
            char *of_warp = arena->base - (size_t)lane * arena->size;
            data = (Item *)(of_warp + (size_t)((char *)data - arena->base) * lanes) + lane;
            stride = (int)lanes;
        }
#endif
        for (size_t i = 0; zeroed && data && i < count; i++) (*this)[i] = Item();
    }
    template <typename Index> CUDA_REFACTOR_INLINE Item &operator[](Index index) const {
        return data[(decltype(+index))index * (decltype(+index))stride];
    }
};
#ifdef __CUDA_ARCH__
template <typename Item> __device__ __forceinline__ bool is_in(Memory memory, Strided<Item> buffer) {
    return is_in(memory, buffer.data) && buffer.stride == (memory == Shared ? 32 : 1);
}
template <typename Item> __device__ __forceinline__ Strided<Item> known_in(Memory memory, Strided<Item> buffer) {
    buffer.data = known_in(memory, buffer.data), buffer.stride = memory == Shared ? 32 : 1;
    return buffer;
}
#endif
}  // namespace cuda_refactor
