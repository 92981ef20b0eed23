// The library that the driver loads into an unmodified program, through CUDA_INJECTION64_PATH. It follows the
// program's driver calls, which the runtime's calls become. runner/trace.py reads what it logs.
//
// It calls the driver inside CUPTI's callbacks, which CUPTI does not support in general. A section of
// docs/architecture.md has the rules that make this safe: keep to them.
#include <cupti.h>

#include "calls.h"
#include "recorder.h"
#include "timing.h"

namespace {

struct Probe {
    std::mutex mutex;  // held through a launch, so that another thread's cannot come between its two records
    Recorder recorder;
    std::set<CUcontext> contexts;
    std::map<CUpti_CallbackId, Role> roles;
    std::set<std::string> blind_spots;
    const pid_t process = getpid();
};

Probe *probe;  // never destroyed: callbacks still come while the process ends
thread_local int depth;

template <typename Parameters> const Parameters &as(const CUpti_CallbackData &call) {
    return *static_cast<const Parameters *>(call.functionParams);
}

Launch read_launch(const std::string &name, const CUpti_CallbackData &call) {
    Launch launch = {call.symbolName ? call.symbolName : "", nullptr, {}, 0, nullptr, nullptr};
    if (name == "cuGraphLaunch") {
        launch.symbol.clear(), launch.stream = as<cuGraphLaunch_params>(call).hStream;
#if CUDA_VERSION >= 11080
    } else if (name == "cuLaunchKernelEx") {
        const auto &given = as<cuLaunchKernelEx_params>(call);
        const CUlaunchConfig &how = *given.config;
        launch.function = given.f, launch.arguments = given.kernelParams;
        launch.shape = {how.gridDimX, how.gridDimY, how.gridDimZ, how.blockDimX, how.blockDimY, how.blockDimZ};
        launch.shared_bytes = how.sharedMemBytes, launch.stream = how.hStream;
#endif
    } else {
        const auto &how = as<cuLaunchCooperativeKernel_params>(call);
        launch.function = how.f, launch.arguments = how.kernelParams;
        launch.shape = {how.gridDimX, how.gridDimY, how.gridDimZ, how.blockDimX, how.blockDimY, how.blockDimZ};
        launch.shared_bytes = how.sharedMemBytes, launch.stream = how.hStream;
    }
    if (!launch.stream && strstr(call.functionName, "_ptsz")) launch.stream = CU_STREAM_PER_THREAD;
    return launch;
}

void on_allocation(const std::string &name, const CUpti_CallbackData &call) {
    Memory &memory = probe->recorder.memory;
    const auto &plain = as<cuMemAlloc_v2_params>(call);
    if (name == "cuMemHostRegister") {
        const auto &given = as<cuMemHostRegister_v2_params>(call);
        memory.add("host", (CUdeviceptr)given.p, given.bytesize, call.context);
    } else if (name == "cuMemMap") {
        memory.add("mapped", as<cuMemMap_params>(call).ptr, as<cuMemMap_params>(call).size, call.context);
    } else if (name == "cuMemHostAlloc" || name == "cuMemAllocHost") {
        memory.add("host", *plain.dptr, plain.bytesize, call.context);
        memory.fill_on_host((void *)*plain.dptr, plain.bytesize);
    } else if (name == "cuMemAllocManaged") {
        memory.add("managed", *plain.dptr, plain.bytesize, call.context);
        // Filling would commit pages that the program may never touch.
        if (!memory.is_sampled(plain.bytesize)) memory.fill(*plain.dptr, plain.bytesize);
    } else if (name == "cuMemAllocPitch") {
        const auto &given = as<cuMemAllocPitch_v2_params>(call);
        memory.add("pitched", *given.dptr, *given.pPitch * given.Height, call.context);
        memory.fill(*given.dptr, *given.pPitch * given.Height);
    } else {
        memory.add(name == "cuMemAlloc" ? "plain" : "async", *plain.dptr, plain.bytesize, call.context);
        memory.fill(*plain.dptr, plain.bytesize);
    }
}

void report_blind_spot(const std::string &text) {
    if (probe->blind_spots.insert(text).second) write_log(event("blind").add("text", text));
}

void note_kernel(CUfunction function) {
    const char *symbol;
    if (!find("cuFuncGetName", (CUresult(*)(const char **, CUfunction)) nullptr)(&symbol, as_function(function)))
        probe->recorder.note_kernel(function, symbol);
}

void on_kernel_node(const CUpti_CallbackData &call) {
    struct Parameters { void *node, *graph, *dependencies; size_t count; const CUDA_KERNEL_NODE_PARAMS *kernel; };
    CUfunction function = as<Parameters>(call).kernel->func;
#if CUDA_VERSION >= 12000
    if (!function) function = (CUfunction)as<Parameters>(call).kernel->kern;
#endif
    note_kernel(function);
}

void on_any_node(const CUpti_CallbackData &call) {
#if CUDA_VERSION >= 12020
    const int position = strstr(call.functionName, "_v2") ? 5 : 4;
    const CUgraphNodeParams &node = *static_cast<const CUgraphNodeParams *const *>(call.functionParams)[position];
    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL)
        note_kernel(node.kernel.func ? node.kernel.func : (CUfunction)node.kernel.kern);
    if (node.type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) return;
#endif
    report_blind_spot("the memory of a graph's allocation node");
}

// Before the contexts' memory goes. Other devices' contexts live on.
void on_context_end(const std::string &name, const CUpti_CallbackData &call) {
    const std::set<CUcontext> contexts = probe->contexts;
    for (CUcontext context : contexts) {
        CUdevice device = -1;
        CUcontext popped;
        if (!DRIVER(cuCtxPushCurrent)(context)) DRIVER(cuCtxGetDevice)(&device), DRIVER(cuCtxPopCurrent)(&popped);
        if (name == "cuCtxDestroy" ? context != as<CUcontext>(call) : device != as<CUdevice>(call)) continue;
        probe->recorder.end(context);
        probe->contexts.erase(context);
    }
    timing::flush();
}

void on_entry(const std::string &name, Role role, const CUpti_CallbackData &call) {
    if (role == launches) probe->recorder.before(read_launch(name, call), call.context);
    if (role == frees) probe->recorder.release(as<CUdeviceptr>(call), true);
    if (role == ends_context) on_context_end(name, call);
    if (role == unloads) probe->recorder.before_unload(name == "cuModuleUnload" ? as<CUmodule>(call) : nullptr, call.context);
}

void on_return(const std::string &name, Role role, const CUpti_CallbackData &call) {
    Recorder &recorder = probe->recorder;
    const CUresult status = *static_cast<CUresult *>(call.functionReturnValue);
    if (role == launches) recorder.after(read_launch(name, call), call.context, status);
    if (role == ends_capture && recorder.captures) recorder.captures--;
    if (status != CUDA_SUCCESS) return;
    if (call.context && (role == launches || role == allocates)) probe->contexts.insert(call.context);
    if (role == unloads) recorder.after_unload(call.context);
    if (role == begins_capture) recorder.captures++;
    if (role == adds_kernel_node) on_kernel_node(call);
    if (role == adds_node) on_any_node(call);
    if (role == orders || role == adds_kernel_node || role == adds_node) recorder.ordering.call(name, call, recorder.memory);
    if (role == unknown) report_blind_spot("what " + name + " lets kernels write");
    if (role != allocates) return;
    if (!recorder.captures) on_allocation(name, call);
    else write_log(event("untracked").add("text", "memory that is allocated while a graph is captured"));
}

void on_resource(CUpti_CallbackId id, const CUpti_ResourceData &resource) {
    if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        const auto *module = static_cast<const CUpti_ModuleResourceData *>(resource.resourceDescriptor);
        probe->recorder.symbols.read(module->pCubin, module->cubinSize);
    } else if (!depth) {  // a context ends because its last user released it, and can no longer be read
        const std::lock_guard<std::mutex> lock(probe->mutex);
        probe->recorder.forget(resource.context);
        probe->contexts.erase(resource.context);
    }
}

void CUPTIAPI on_callback(void *, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) return on_resource(id, *static_cast<const CUpti_ResourceData *>(data));
    const auto &call = *static_cast<const CUpti_CallbackData *>(data);
    const std::string name = family(call.functionName);
    const Role role = probe->roles.at(id);
    // A free may wait for the GPU, and that for another thread's launch: only launches keep the lock meanwhile.
    if (call.callbackSite == CUPTI_API_ENTER) {
        if (depth++ || (role != launches && role != frees && role != ends_context && role != unloads)) return;
        probe->mutex.lock();
        on_entry(name, role, call);
        if (role != launches) probe->mutex.unlock();
    } else if (depth > 1) {
        depth--;
    } else if (depth) {
        if (role != launches) probe->mutex.lock();
        on_return(name, role, call);
        probe->mutex.unlock();
        depth--;
    }
}

void at_exit() {
    if (getpid() != probe->process || depth++) return;
    const std::lock_guard<std::mutex> lock(probe->mutex);
    for (CUcontext context : probe->contexts) probe->recorder.end(context);
    timing::flush();
}

std::string command_line() {
    std::ifstream file("/proc/self/cmdline");
    return std::string(std::istreambuf_iterator<char>(file), {});
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void cuda_refactor_note_storage(int storage) {
    planned_storage() = storage + 1;
}

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
    CUpti_SubscriberHandle subscriber;
    if (probe) return 1;
    probe = new Probe;
    if (const CUptiResult status = cuptiSubscribe(&subscriber, on_callback, nullptr)) {
        const char *reason = "";
        cuptiGetResultString(status, &reason);
        write_log(event("refused").add("text", reason));
        return 1;
    }
    for (uint32_t id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++) {
        const char *name;
        if (cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS)
            probe->roles[id] = role_of(family(name));
    }
    for (const auto &entry : probe->roles) {
        if (entry.second != harmless) cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, entry.first);
    }
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    write_log(event("process").add("command", command_line()));
    timing::start();
    atexit(at_exit);
    return 1;
}
