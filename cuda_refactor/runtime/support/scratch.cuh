namespace cuda_refactor {
enum Memory { Heap, Shared, Stack, Global };
struct Arena { Memory memory; unsigned size, top, per_block; char *base; };  // `size` bytes for each thread's buffers.
// Hands out a thread's buffers and frees them when it ends. A buffer that does not fit the arena is on the heap.
struct Scratch {
    Arena *arena = nullptr;
    unsigned begin = 0, next = 0, end = 0;  // This scope's part of the arena.
    void *blocks = nullptr;                 // Its blocks on the heap, as a list.
    CUDA_REFACTOR_INLINE Scratch() {}
    CUDA_REFACTOR_INLINE Scratch(const Scratch &outer) : arena(outer.arena) {}  // A nested scope.
    CUDA_REFACTOR_INLINE explicit Scratch(Arena &given) : arena(&given) {
#ifdef __CUDA_ARCH__
        extern __shared__ __align__(16) char cuda_refactor_slices[];
        const size_t block = blockIdx.x + gridDim.x * (blockIdx.y + (size_t)gridDim.y * blockIdx.z);
        const unsigned owners = given.per_block ? 1 : blockDim.x * blockDim.y * blockDim.z;
        const unsigned rank = given.per_block ? 0 : threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        if (given.memory == Shared) given.base = cuda_refactor_slices + (given.top + rank * given.size);
        if (given.memory == Global) given.base += (block * owners + rank) * given.size;
#if __CUDA_ARCH__ >= 520
        if (given.memory == Stack)  // alloca() would end with this constructor. This lasts as long as the kernel.
            asm volatile("alloca.u64 %0, %1, 16; cvta.local.u64 %0, %0;" : "=l"(given.base) : "l"((size_t)given.size));
#endif
#endif
        given.top = 0;
    }
    CUDA_REFACTOR_INLINE ~Scratch() { release(); }
    CUDA_REFACTOR_INLINE void release() { if (reset().arena && arena->top == end) arena->top = end = begin; }
    CUDA_REFACTOR_INLINE Scratch &reset() {  // Frees the buffers, and keeps their room for the next ones.
        for (void *block = blocks; block; block = blocks) blocks = *(void **)block, free(block);
        return next = begin, *this;
    }
    template <typename Item> CUDA_REFACTOR_INLINE Item *take(size_t count, unsigned alignment = alignof(Item)) {
        if (count > ~size_t(0) / 2 / sizeof(Item)) return nullptr;
        if (void *buffer = reserve(count * sizeof(Item), alignment)) return (Item *)buffer;
#ifdef CUDA_REFACTOR_ON_HEAP
        CUDA_REFACTOR_ON_HEAP(count * sizeof(Item));
#endif
        void **block = (void **)malloc(count * sizeof(Item) + 16);
        if (block) *block = blocks, blocks = block;
        return block ? (Item *)((char *)block + 16) : nullptr;
    }
    CUDA_REFACTOR_INLINE void *reserve(size_t bytes, unsigned alignment) {
        bytes += !bytes;  // An empty buffer has an address of its own too.
        if (!arena || !arena->base || bytes > arena->size) return nullptr;
        const auto aligned = [&] { return next + ((0u - (unsigned)(size_t)arena->base - next) & (alignment - 1)); };
        if (end != arena->top && aligned() + bytes > end) begin = next = end = arena->top;
        if (aligned() + (unsigned)bytes > arena->size) return nullptr;
        next = aligned() + (unsigned)bytes;
        if (next > end) arena->top = end = next;
        return arena->base + (next - (unsigned)bytes);
    }
};
}  // namespace cuda_refactor
