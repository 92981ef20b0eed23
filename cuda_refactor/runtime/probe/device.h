// The probe's own work on the GPU, in one context: it launches the kernels of kernels.cuh.
#pragma once
#include <algorithm>
#include <cstddef>

#include "memory.h"
#include "modules.h"
#include "watch.h"

class Device {
  public:
    // Queued with no wait, so that nothing else runs between the scrub and the launch.
    void scrub(CUstream stream) {
        unsigned pattern = (unsigned)number_setting("SCRUB") * 0x01010101u;
        if (!pattern) return;
        const int processors = device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        size_t shared = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), heap = 0, local = 1024;
        if (number_setting("SCRUB_HEAP") && !DRIVER(cuCtxGetLimit)(&heap, CU_LIMIT_MALLOC_HEAP_SIZE))
            launch("cuda_refactor_scrub_heap", 1, 0, stream, {&pattern, &heap});
        launch("cuda_refactor_scrub_local", 8 * processors, 0, stream, {&pattern, &local});
        launch("cuda_refactor_scrub_shared", processors, shared, stream, {&pattern, &shared});
    }

    // A checksum of each range. Far cheaper than reading them.
    std::vector<uint64_t> checksums(std::vector<std::pair<CUdeviceptr, size_t>> ranges) {
        if (ranges.empty() || !clear_results(ranges.size())) return {};
        for (size_t i = 0; i < ranges.size(); i++) {
            CUdeviceptr result = results_ + i * sizeof(uint64_t);
            const size_t blocks = std::min<size_t>(ranges[i].second / 8192 + 1, 2048);
            launch("cuda_refactor_checksum", blocks, 0, nullptr, {&ranges[i].first, &ranges[i].second, &result});
        }
        return results(0, ranges.size());
    }

    // Tells an instrumented module where the state is that it shares with the probe.
    void attach(CUdeviceptr pointer) {
        if (!watch_ && require(DRIVER(cuMemAlloc)(&watch_, sizeof(cuda_refactor_watch))))
            DRIVER(cuMemsetD8)(watch_, 0, sizeof(cuda_refactor_watch));
        DRIVER(cuMemcpyHtoD)(pointer, &watch_, sizeof watch_);
        prepare(false);
    }

    bool is_watched() const { return watch_; }

    void prepare(bool skews) {
        if (!watch_) return;
        const cuda_refactor_launch_state state = {number_setting("JUNK"), skews ? number_setting("SKEW") : 0};
        DRIVER(cuMemcpyHtoD)(watch_, &state, sizeof state);
        DRIVER(cuCtxSynchronize)();
    }

    // What instrumented code has noted. `lists_blocks` adds a checksum of each live block of the device heap.
    // There is no `memory` at the end, when the last launch's workspace may have been freed.
    void describe(Record &record, bool lists_blocks, const Memory *memory) {
        struct { cuda_refactor_launch_state launch; unsigned long long live_blocks, overrun_line; } head = {};
        static_assert(sizeof head == offsetof(cuda_refactor_watch, blocks), "");
        DRIVER(cuMemcpyDtoH)(&head, watch_, sizeof head);
        record.add("allocates", head.launch.allocates).add("fell_back", head.launch.fell_back);
        record.add("live_blocks", head.live_blocks).add("overrun_line", head.overrun_line);
        const cuda_refactor_launch_state &state = head.launch;
        const bool rows_fit = !memory || !state.row_line || memory->holds(state.workspace, state.rows_end);
        record.add("misplaced_line", rows_fit ? state.misplaced_line : state.row_line);
        size_t heap = 0;
        if (!lists_blocks || !head.live_blocks || !clear_results(1)) return;
        DRIVER(cuCtxGetLimit)(&heap, CU_LIMIT_MALLOC_HEAP_SIZE);
        launch("cuda_refactor_checksum_heap", cuda_refactor_heap_slots / 256, 0, nullptr, {&watch_, &heap, &results_});
        const std::vector<uint64_t> count = results(0, 1);
        if (!count.empty()) record.add("blocks", results(1, count[0])), listed_blocks += count[0];
    }

    uint64_t listed_blocks = 0;

  private:
    static const size_t most_results = cuda_refactor_heap_slots + 1;

    // A fault of the program's makes every call fail, and is reported by itself.
    bool require(CUresult status) {
        if (status && !has_failed_ && !DRIVER(cuCtxSynchronize)())
            write_log(event("blind").add("text", "everything, as a call of its own failed with " + error_name(status)));
        has_failed_ |= status != CUDA_SUCCESS;
        return !status;
    }

    bool clear_results(size_t count) {
        if (!results_ && !require(DRIVER(cuMemAlloc)(&results_, most_results * sizeof(uint64_t)))) return false;
        if (count > most_results) return require(CUDA_ERROR_OUT_OF_MEMORY);
        return require(DRIVER(cuMemsetD8)(results_, 0, count * sizeof(uint64_t)));
    }

    std::vector<uint64_t> results(size_t first, size_t count) {
        std::vector<uint64_t> values(count);
        const CUdeviceptr start = results_ + first * sizeof(uint64_t);
        if (count && !require(DRIVER(cuMemcpyDtoH)(values.data(), start, count * sizeof(uint64_t)))) values.clear();
        return values;
    }

    void launch(const char *name, size_t blocks, size_t shared, CUstream stream, std::vector<void *> arguments) {
        CUfunction function;
        if (!module_ && !require(DRIVER(cuModuleLoad)(&module_, setting("KERNELS_CUBIN").c_str()))) return;
        if (!require(DRIVER(cuModuleGetFunction)(&function, module_, name))) return;
        if (shared) DRIVER(cuFuncSetAttribute)(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared);
        require(DRIVER(cuLaunchKernel)(function, blocks, 1, 1, 256, 1, 1, shared, stream, arguments.data(), nullptr));
    }

    CUmodule module_ = nullptr;
    CUdeviceptr results_ = 0, watch_ = 0;
    bool has_failed_ = false;
};
