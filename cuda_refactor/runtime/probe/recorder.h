// Decides which launches to record, and records the program's memory on both sides of them.
#pragma once
#include <chrono>

#include "device.h"
#include "memory.h"
#include "modules.h"
#include "ordering.h"

struct Launch {
    std::string symbol;   // empty for a graph
    CUfunction function;  // likewise
    std::vector<uint64_t> shape;
    uint64_t shared_bytes;
    CUstream stream;
    void **arguments;
};

// What the support header has chosen for this thread's next launch, counted from 1.
inline uint64_t &planned_storage() {
    static thread_local uint64_t storage;
    return storage;
}

class Recorder {
  public:
    Memory memory;
    Symbols symbols;
    Ordering ordering;
    int captures = 0;  // while a graph is captured, its launches do not run and waiting for the GPU is an error

    void before(const Launch &launch, CUcontext context) {
        if (launch.function) note_kernel(launch.function, launch.symbol);
        is_recording_ = is_watching_ = false;
        kernel_ = launch.function ? &kernels_[names_[launch.symbol]] : &kernels_["a graph"];
        kernel_->name = launch.function ? names_[launch.symbol] : "a graph";
        kernel_->shared_bytes = std::max(kernel_->shared_bytes, launch.shared_bytes);
        ordering.launch(kernel_->name, launch.stream);
        const bool is_changed = !launch.function || changed_.count(kernel_->name) || changed_.count("*");
        if (captures) {
            CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
            if (is_changed && !DRIVER(cuStreamIsCapturing)(launch.stream, &status) && !status)
                write_log(event("blind").add("text", "a launch that runs while another stream is captured"));
            return;
        }
        kernel_->launches++;
        if (times_only_) return list_arguments(launch);
        is_recording_ = should_record(launch, is_changed);
        is_watching_ = is_recording_ || is_changed || defined_.count(kernel_->name);
        if (!is_watching_) return;
        earlier_fault_ = DRIVER(cuCtxSynchronize)();
        meet_kernels(context);
        devices_[context].prepare(is_changed && kernel_->launches <= skewed_launches_);
        contents_.clear();
        if (!is_recording_) return;
        for (const auto &entry : memory.live) contents_.push_back(memory.read(entry.second));
        if (delays_) delay();
        if (is_changed) devices_[context].scrub(launch.stream);
    }

    void after(const Launch &launch, CUcontext context, CUresult refusal) {
        const CUresult fault = is_watching_ ? DRIVER(cuCtxSynchronize)() : CUDA_SUCCESS;
        if (is_watching_ && !fault) extend_histories(context), record_watch(context, kernel_);
        if (!is_recording_ && (!(refusal || fault) || ++failures_ > 256)) return;
        Record record = event("launch").add("kernel", kernel_->name).add("number", kernel_->launches);
        record.add("signature", demangled(launch.symbol.c_str())).add("status", error_name(refusal ? refusal : fault));
        record.add("follows_fault", is_watching_ && earlier_fault_).add("shared_bytes", launch.shared_bytes);
        record.add("stream", ordering.name_of(launch.stream));
        if (is_recording_ && !fault) {
            if (launch.function) record.add("arguments", argument_bytes(as_function(launch.function), launch.arguments));
            std::vector<Record> buffers;
            for (auto &entry : memory.live)
                buffers.push_back(read(entry.second, false).add("before", contents_[buffers.size()]));
            record.add("buffers", buffers);
            record_address_ranges();
            record_visits();
        }
        write_log(record);
    }

    void note_kernel(CUfunction handle, const std::string &symbol) {
        if (!names_.count(symbol)) names_[symbol] = plain_name(demangled(symbol.c_str()));
        if (seen_.insert(handle).second) unmet_.emplace_back(handle, symbol);
    }

    // What launches that were not recorded have left in a buffer still shows at the end of its life.
    void release(CUdeviceptr address, bool is_freed) {
        const auto entry = memory.live.find(address);
        if (entry == memory.live.end()) return;
        Buffer &buffer = entry->second;
        const bool is_wanted = !times_only_ && (buffer.was_read || ++unread_releases_ <= 16);
        const bool is_read = is_wanted && !captures && !DRIVER(cuCtxSynchronize)();
        if (is_wanted || buffer.history) {
            Record record = is_read ? read(buffer, true) : memory.describe(buffer, true);
            write_log(event("last").add("buffer", record.add("is_freed", is_freed)));
        }
        memory.live.erase(entry);
    }

    // A module's variables and functions go with it. Which modules a library has shows only afterwards.
    void before_unload(CUmodule module, CUcontext context) {
        if (context && !captures && !DRIVER(cuCtxSynchronize)()) meet_kernels(context), record_visits();
        seen_.clear(), unmet_.clear();
        drop_variables([&](CUdeviceptr, CUmodule home) { return home == module; });
    }

    void after_unload(CUcontext context) {
        size_t size;
        if (!context) return;
        drop_variables([&](CUdeviceptr address, CUmodule) { return DRIVER(cuMemGetAddressRange)(nullptr, &size, address); });
    }

    void end(CUcontext context) {
        if (DRIVER(cuCtxPushCurrent)(context)) return;
        if (const CUresult fault = DRIVER(cuCtxSynchronize)())
            write_log(event("fault").add("status", error_name(fault)));
        meet_kernels(context);
        record_watch(context, nullptr);
        record_visits();
        std::vector<CUdeviceptr> owned;
        for (const auto &entry : memory.live)
            if (entry.second.context == context) owned.push_back(entry.first);
        for (CUdeviceptr address : owned) release(address, false);
        write_log(event("complete"));
        is_incomplete_ = false;
        forget(context);
        DRIVER(cuCtxPopCurrent)(&context);
    }

    void forget(CUcontext context) {
        for (auto entry = memory.live.begin(); entry != memory.live.end();)
            entry = entry->second.context == context ? memory.live.erase(entry) : std::next(entry);
        for (const auto &entry : kernels_) {
            Record record = event("total").add("kernel", entry.first).add("launches", entry.second.launches);
            write_log(record.add("shared_bytes", entry.second.shared_bytes));
        }
        devices_.erase(context);
        seen_.clear(), unmet_.clear(), counters_.clear(), homes_.clear();
    }

  private:
    struct Kernel {
        std::string name;
        uint64_t launches = 0, shared_bytes = 0;
        std::set<std::vector<uint64_t>> shapes;
    };

    template <typename Test> void drop_variables(Test is_gone) {
        for (auto entry = homes_.begin(); entry != homes_.end();) {
            if (is_gone(entry->first, entry->second)) {
                release(entry->first, false), counters_.erase(entry->first);
                entry = homes_.erase(entry);
            } else {
                ++entry;
            }
        }
    }

    // Every launch while the budget lasts, then those with a new shape or a number that is a power of two. Unchanged
    // kernels have a smaller budget of their own.
    bool should_record(const Launch &launch, bool is_changed) {
        const uint64_t number = kernel_->launches, budget = is_changed ? byte_budget_ : byte_budget_ / 8;
        uint64_t &spent = spent_[is_changed];
        const bool is_new_shape = kernel_->shapes.size() < 64 && kernel_->shapes.insert(launch.shape).second;
        const bool is_early = number <= (is_changed ? launch_budget_ : unchanged_budget_) && spent < budget;
        const bool is_landmark = (is_new_shape || !(number & (number - 1))) && spent < 4 * budget;
        if (!is_early && !is_landmark && !(is_changed && number == 1)) return false;
        spent += 2 * memory.cost();
        return true;
    }

    // A run that is only timed neither waits nor reads memory. The arguments tell its shapes of launch apart.
    void list_arguments(const Launch &launch) {
        if (!launch.function || kernel_->launches > 4096) return;
        Record record = event("launch").add("kernel", kernel_->name).add("number", kernel_->launches);
        record.add("signature", demangled(launch.symbol.c_str())).add("status", error_name(CUDA_SUCCESS));
        record.add("follows_fault", false).add("shared_bytes", launch.shared_bytes);
        write_log(record.add("arguments", argument_bytes(as_function(launch.function), launch.arguments)));
    }

    void meet_kernels(CUcontext context) {
        for (const auto &entry : unmet_) {
            const CUfunction function = as_function(entry.first);
            Record record = event("kernel").add("kernel", names_[entry.second]).add("symbol", entry.second);
            record.add("registers", attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS));
            record.add("stack_bytes", attribute(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES));
            record.add("shared_bytes", attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
            record.add("largest_block", attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
            record.add("shared_limit", device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
            record.add("reads_host_memory", device_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS));
            write_log(record);
            for (const Variable &variable : symbols.variables_beside(function, entry.second)) {
                homes_[variable.address] = variable.module;
                if (variable.name.find("cuda_refactor_visits") != std::string::npos)
                    counters_.emplace(variable.address, std::make_pair(++counter_count_, variable.size));
                else if (variable.name.find("cuda_refactor_watched") != std::string::npos)
                    devices_[context].attach(variable.address);
                else if (variable.name.find("cuda_refactor_") == std::string::npos)
                    memory.add("variable", variable.address, variable.size, context, variable.name);
            }
        }
        unmet_.clear();
    }

    // Whatever the program measures then differs from its other runs, which tells its times from its results.
    void delay() {
        using namespace std::chrono;
        const auto end = steady_clock::now() + microseconds(++delayed_ <= 16 ? 67000 : 1100);
        while (steady_clock::now() < end) {}  // a sleep would not show in processor time
    }

    // A launch that is not recorded, and a buffer that is sampled, still leave a checksum.
    void extend_histories(CUcontext context) {
        std::vector<Buffer *> buffers;
        std::vector<std::pair<CUdeviceptr, size_t>> ranges;
        for (auto &entry : memory.live) {
            Buffer &buffer = entry.second;
            CUdeviceptr address = buffer.address;
            const bool is_sampled = memory.is_sampled(buffer.size);
            if ((is_recording_ && !is_sampled) || buffer.context != context) continue;
            if (buffer.kind == "managed" && is_sampled) continue;  // reading it would commit its pages
            if (buffer.kind == "host" && DRIVER(cuMemHostGetDevicePointer)(&address, (void *)address, 0)) continue;
            if (buffer.kind == "mapped" && !memory.is_readable(buffer)) continue;
            buffers.push_back(&buffer), ranges.emplace_back(address, buffer.size);
        }
        if (!buffers.empty() && !is_incomplete_) write_log(event("incomplete")), is_incomplete_ = true;
        const std::vector<uint64_t> sums = devices_[context].checksums(ranges);
        for (size_t i = 0; i < sums.size(); i++) Memory::extend_history(*buffers[i], sums[i]);
    }

    // Without a kernel, at the end of the context.
    void record_watch(CUcontext context, const Kernel *kernel) {
        Device &device = devices_[context];
        if (!device.is_watched()) return;
        Record record = event("watch").add("kernel", kernel ? kernel->name : "");
        record.add("number", kernel ? kernel->launches : ++ended_contexts_);
        record.add("planned", planned_storage());
        planned_storage() = 0;
        device.describe(record, !kernel || (is_recording_ && device.listed_blocks < 1 << 20), kernel ? &memory : nullptr);
        write_log(record);
    }

    Record read(Buffer &buffer, bool is_last) {
        buffer.was_read = true;
        return memory.describe(buffer, is_last).add("after", memory.read(buffer, is_last));
    }

    void record_address_ranges() {
        const std::vector<uint64_t> ranges = Memory::address_ranges();
        if (ranges != ranges_) write_log(event("addresses").add("bounds", ranges_ = ranges));
    }

    void record_visits() {
        for (const auto &entry : counters_) {
            std::vector<uint64_t> counts(entry.second.second / sizeof(uint64_t));
            if (!DRIVER(cuMemcpyDtoH)(counts.data(), entry.first, entry.second.second))
                write_log(event("visits").add("table", entry.second.first).add("counts", counts));
        }
    }

    const std::set<std::string> changed_ = list_setting("KERNELS"), defined_ = list_setting("DEFINED_KERNELS");
    const bool delays_ = number_setting("DELAYS"), times_only_ = number_setting("TIMES_ONLY");
    const uint64_t unchanged_budget_ = number_setting("UNCHANGED_LAUNCHES"), skewed_launches_ = 64;
    const uint64_t byte_budget_ = number_setting("BYTES"), launch_budget_ = number_setting("LAUNCHES");
    std::map<CUcontext, Device> devices_;
    std::map<std::string, Kernel> kernels_;
    std::map<std::string, std::string> names_;
    std::set<CUfunction> seen_;
    std::vector<std::pair<CUfunction, std::string>> unmet_;
    std::map<CUdeviceptr, std::pair<uint64_t, size_t>> counters_;
    std::map<CUdeviceptr, CUmodule> homes_;  // of variables
    std::vector<uint64_t> ranges_;
    uint64_t unread_releases_ = 0, failures_ = 0, counter_count_ = 0, delayed_ = 0, ended_contexts_ = 0;
    uint64_t spent_[2] = {0, 0};
    bool is_incomplete_ = false;  // histories are logged only when a buffer's life ends

    // Of the launch that is under way.
    Kernel *kernel_ = nullptr;
    bool is_recording_ = false, is_watching_ = false;
    CUresult earlier_fault_ = CUDA_SUCCESS;
    std::vector<std::vector<std::string>> contents_;
};
