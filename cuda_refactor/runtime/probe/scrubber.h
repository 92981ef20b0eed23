// Launches the kernels of scrub.cuh.
#pragma once
#include <map>

#include "modules.h"

class Scrubber {
  public:
    // Queued with no wait, so that nothing else runs between the scrub and the launch.
    void scrub(CUcontext context, CUstream stream) {
        if (!pattern_) return;
        if (!modules_.count(context) && DRIVER(cuModuleLoad)(&modules_[context], setting("SCRUBBER").c_str())) {
            modules_[context] = nullptr;
            write_log(event("note").add("text", "shared and local memory could not be filled before launches"));
        }
        if (!modules_[context]) return;
        const int processors = device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        const int shared = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
        size_t heap = 0;
        if (scrubs_heap_ && !DRIVER(cuCtxGetLimit)(&heap, CU_LIMIT_MALLOC_HEAP_SIZE))
            launch(modules_[context], "cuda_refactor_scrub_heap", 1, heap, 0, stream);
        launch(modules_[context], "cuda_refactor_scrub_local", 8 * processors, 1024, 0, stream);
        launch(modules_[context], "cuda_refactor_scrub_shared", processors, shared, shared, stream);
    }

    void forget(CUcontext context) { modules_.erase(context); }

  private:
    void launch(CUmodule module, const char *name, int blocks, size_t bytes, int shared, CUstream stream) {
        CUfunction function;
        void *arguments[] = {&pattern_, &bytes};
        if (DRIVER(cuModuleGetFunction)(&function, module, name)) return;
        DRIVER(cuFuncSetAttribute)(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared);
        DRIVER(cuLaunchKernel)(function, blocks, 1, 1, 256, 1, 1, shared, stream, arguments, nullptr);
    }

    unsigned pattern_ = (unsigned)number_setting("SCRUB") * 0x01010101u;
    const bool scrubs_heap_ = number_setting("SCRUB_HEAP");
    std::map<CUcontext, CUmodule> modules_;
};
