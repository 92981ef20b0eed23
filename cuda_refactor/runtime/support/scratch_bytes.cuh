namespace cuda_refactor {
// The shared bytes to launch a kernel with that uses arena_from_bytes().
template <typename Kernel> size_t scratch_bytes(Kernel *kernel, Need need, dim3 grid, dim3 block) {
    const bool had_error = cudaPeekAtLastError();
    size_t limit = 0;  // One below the size shows a reset of the device, which clears the variables.
    cudaDeviceGetLimit(&limit, cudaLimitStackSize);
    const Plan plan(kernel, need | NoGlobal, grid, block);
    if (plan.given.memory != Stack) return plan.shared_bytes;
    const unsigned size = (plan.given.size + 1023) / 1024 * 1024, bytes = size / 1024 * 16 + 11;
    const Guard guard;
    cudaStream_t own;  // The program's streams may be busy, or capturing.
    for (StackRoom *room = StackRoom::first(); room && plan.device < 64; room = room->next) {
        unsigned &known = room->on_device[plan.device];
        if ((size <= known && size <= limit) || cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking)) continue;
        cudaMemcpyToSymbolAsync(room->symbol, &(known = size), sizeof size, 0, cudaMemcpyHostToDevice, own);
        cudaStreamSynchronize(own), cudaStreamDestroy(own);
    }
    int with = 0, without = 0;  // Blocks that wait for each other must still fit the device at once.
    const int threads = (int)(block.x * block.y * block.z);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&with, (const void *)kernel, threads, bytes);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&without, (const void *)kernel, threads, 0);
    if (!had_error) cudaGetLastError();
    return with < (need.options & NoShared ? without : 1) ? 0 : bytes;
}
}  // namespace cuda_refactor
