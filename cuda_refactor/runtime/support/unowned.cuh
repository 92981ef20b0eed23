namespace cuda_refactor {
// For buffers that the program still frees: they are in the arena, or else on the heap as they always were.
template <int Form> struct Unowned {
    Scratch *scratch;
    CUDA_REFACTOR_INLINE explicit Unowned(Scratch *unless_null) : scratch(unless_null) {}
    template <typename Item> CUDA_REFACTOR_INLINE Item *take(size_t count, unsigned alignment = alignof(Item)) {
        if (count > ~size_t(0) / 2 / sizeof(Item)) return nullptr;
        const size_t bytes = count * sizeof(Item);
        if (void *buffer = scratch ? scratch->reserve(bytes, alignment) : nullptr) return (Item *)buffer;
#ifdef CUDA_REFACTOR_ON_HEAP
        CUDA_REFACTOR_ON_HEAP(bytes);
#endif
        return (Item *)(Form == 0 ? malloc(bytes) : Form == 1 ? ::operator new[](bytes) : ::operator new(bytes));
    }
};
typedef Unowned<0> OrMalloc;
typedef Unowned<1> OrNew;
typedef Unowned<2> OrNewObject;
}  // namespace cuda_refactor
