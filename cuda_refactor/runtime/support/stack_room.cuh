namespace cuda_refactor {
#ifndef __CUDACC_RTC__
struct StackRoom {  // Each file has its own copy of the variable below, so they form a list.
    const void *symbol;
    StackRoom *next;
    unsigned on_device[64] = {};
    static StackRoom *&first() { static StackRoom *room; return room; }
    explicit StackRoom(const void *variable) : symbol(variable), next(first()) { first() = this; }
};
#endif
#ifdef __CUDACC__
static __device__ unsigned cuda_refactor_room;  // The most that scratch_bytes() has made room for on the stack.
static __device__ __forceinline__ unsigned stack_room() { return cuda_refactor_room; }
#ifndef __CUDACC_RTC__
static StackRoom room_of_this_file(&cuda_refactor_room);
#endif
#endif
}  // namespace cuda_refactor
