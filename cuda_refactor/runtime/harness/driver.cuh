// What a generated driver runs on. A value depends only on its case and its name, so both versions get the same.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

namespace cuda_refactor_driver {

// For any common block, some of these lie below 48 KB, some between that and the device's limit, and some above.
const int sizes[] = {32, 8, 33, 1, 64, 7, 2, 16, 3, 17, 31, 96, 65, 100, 129, 200, 256, 300, 500, 1000, 2000};
const int size_count = sizeof sizes / sizeof *sizes, rounds = CUDA_REFACTOR_ROUNDS;
enum Flavour { spread, ties, whole, edges, links };

inline unsigned long long mix(unsigned long long bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull + 1;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

inline unsigned long long hash(const std::string &text, unsigned long long seed) {
    for (char letter : text) seed = mix(seed + letter);
    return seed;
}

struct Inputs;
typedef bool Step(Inputs &);

inline std::vector<Step *> &launchers() {
    static std::vector<Step *> table(CUDA_REFACTOR_LAUNCHERS);
    return table;
}

inline std::vector<Step *> &setters() {
    static std::vector<Step *> table;
    return table;
}

// Where a value goes: an argument, which has a name, or an element of a buffer, which has random bits.
struct Place {
    Inputs &inputs;
    std::string name;
    bool is_element;
    unsigned long long bits;
    Place member(const char *suffix, size_t offset) const {
        return {inputs, is_element ? std::string() : name + suffix, is_element, mix(bits + offset + 1)};
    }
};

// The generated code specialises this for the program's structs.
template <typename T, typename = void> struct Generate {
    static_assert(sizeof(T) == 0, "the driver cannot generate a value of this type: pin the argument");
};

template <typename T> void generate(const Place &place, void *target) {
    Generate<typename std::remove_cv<T>::type>::at(place, target);
}

struct Inputs {
    int round;
    std::map<std::string, long long> limits, lengths, strides, sides;
    std::map<std::string, std::string> shown;
    std::map<std::string, void *> buffers;
    long long threads = 1, smallest = 251;

    int size() const { return sizes[round % size_count]; }
    bool is_mixed() const { return round >= 2 * size_count; }
    Flavour flavour() const { return round >= 3 * size_count ? links : Flavour(round % 4); }

    long long integer(const std::string &name) {
        if (sides.count(name)) return sides[name];
        long long value = is_mixed() ? sizes[hash(name, round) % 15] : size();
        const auto limit = limits.find(name.substr(name.rfind('.') + 1));
        if (limit != limits.end() && value > limit->second) value = limit->second;
        if (value > 0 && value < smallest) smallest = value;
        return noted(name, value);
    }

    // Ample in most cases. The others show a patch that needs more than the original.
    int shared_bytes(const char *name) { return noted(name, round % 3 == 2 ? size() : 32 << 10); }

    // A number in a launch's block or grid.
    int block_side(const char *name, int axes) {
        const int lines[] = {64, 32, 33, 128, 1, 96, 7, 256, 100, 255, 512}, planes[] = {8, 4, 16, 3, 5};
        const bool is_plain = round < size_count;
        const int side = axes == 1 ? lines[is_plain ? 0 : round % 11] : planes[is_plain ? 0 : hash(name, round) % 5];
        return sides[name] = noted(name, side);
    }
    int grid_side(const char *name) { return sides[name] = noted(name, 1 + hash(name, round) % 3); }
    dim3 block(const char *name, int axes) {
        const std::string own = name;
        if (axes == 1 || round % 3 == 0) return dim3(block_side((own + ".x").c_str(), 1));
        const int x = block_side((own + ".x").c_str(), 2), y = block_side((own + ".y").c_str(), 2);
        return dim3(x, y, axes == 3 ? grid_side((own + ".z").c_str()) : 1);
    }
    dim3 grid(const char *name, int axes) {
        const std::string own = name;
        const int x = grid_side((own + ".x").c_str());
        return dim3(x, axes > 1 ? grid_side((own + ".y").c_str()) : 1);
    }

    bool admits(dim3 grid, dim3 block) {
        const double per_block = (double)block.x * block.y * block.z, all = per_block * grid.x * grid.y * grid.z;
        threads = (long long)all;
        shown["launch"] = text(grid) + " blocks of " + text(block);
        if (per_block > 1024 || all < 1 || all > 1 << 24) return false;
        for (Step *setter : setters()) setter(*this);
        return true;
    }

    // A `__device__` or `__constant__` variable, which the host code would have set.
    template <typename T> void set(const T &symbol, const char *name) {
        std::vector<unsigned char> bytes(sizeof(T));
        generate<T>({*this, name, std::is_array<T>::value, hash(name, round)}, bytes.data());
        cudaMemcpyToSymbol(symbol, bytes.data(), bytes.size());
    }

    template <typename T> T noted(const std::string &name, T value) {
        shown[name] = std::to_string(value);
        return value;
    }

    void argument(const char *name, long long value) {
        if (noted(name, value) > 0 && value < smallest) smallest = value;
    }

    template <typename T> typename std::remove_cv<T>::type value(const char *name) {
        alignas(T) unsigned char bytes[sizeof(T)] = {};
        generate<T>({*this, name, false, hash(name, round)}, bytes);
        return *reinterpret_cast<T *>(bytes);
    }

    size_t length(const std::string &name, size_t element_size) const {
        if (lengths.count(name)) return lengths.at(name);
        const long long stride = strides.count(name) ? strides.at(name) : 1;
        const long long wanted = threads * std::max(stride, 2ll * (is_mixed() ? 129 : size()));
        const long long most = 4 * threads + (16 << 20) / (element_size > 8 ? element_size : 8);
        return std::min(std::max(wanted, 1ll << 16), most);
    }

    template <typename T> T *buffer(const std::string &name, size_t count) {
        if (!buffers.count(name)) {
            buffers[name] = nullptr;
            std::vector<unsigned char> bytes(count * sizeof(T));
            Place place = {*this, "", true, 0};
            const size_t period = 65537;  // A prime. Drawing millions of elements would take longer than the kernel.
            for (size_t i = 0, seed = hash(name, flavour()); i < std::min(count, period); i++) {
                place.bits = mix(seed + i);
                generate<T>(place, &bytes[i * sizeof(T)]);
            }
            for (size_t i = period; i < count; i += period)
                memcpy(&bytes[i * sizeof(T)], bytes.data(), std::min(period, count - i) * sizeof(T));
            if (cudaMalloc(&buffers[name], bytes.size())) exit(1);
            cudaMemcpy(buffers[name], bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
        }
        return (T *)buffers[name];
    }

    static std::string text(dim3 shape) {
        return std::to_string(shape.x) + "x" + std::to_string(shape.y) + "x" + std::to_string(shape.z);
    }
};

// Most elements are valid indices, because many kernels use them so.
template <typename T> struct Generate<T, typename std::enable_if<std::is_integral<T>::value>::type> {
    static void at(const Place &place, void *target) {
        typedef std::numeric_limits<T> Limits;
        const Inputs &inputs = place.inputs;
        const T extremes[] = {T(0), T(-1), T(-7), T(1), T(250), T(-100), Limits::max(), Limits::min()};
        const long long bound = inputs.flavour() == whole ? 251 : inputs.smallest;
        T value = T(place.bits % (inputs.flavour() == ties && bound > 3 ? 3 : bound));
        if (std::is_same<T, bool>::value) value = T(place.bits & 1);
        else if (!place.is_element) value = T(place.inputs.integer(place.name));
        else if (inputs.flavour() == edges && inputs.is_mixed()) value = extremes[place.bits % 8];
        else if (inputs.flavour() == links && (place.bits >> 32) % 4) value = T(-1);  // ends a list or a tree
        memcpy(target, &value, sizeof value);
    }
};

template <typename T> struct Generate<T, typename std::enable_if<std::is_floating_point<T>::value>::type> {
    static void at(const Place &place, void *target) {
        typedef std::numeric_limits<T> Limits;
        const T plain[] = {1, 0.5, -2, 3, 0, -T(0)};
        const T special[] = {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), Limits::max(),
                             Limits::lowest(),    Limits::denorm_min()};
        const Flavour flavour = place.inputs.flavour();
        T value = T((long long)(place.bits >> 40) - (1 << 23)) / 65536;
        if (!place.is_element) value = place.inputs.noted(place.name, plain[place.bits % 5]);
        else if (flavour == ties) value = plain[place.bits % 6];
        else if (flavour == whole) value = T(place.bits % 251 + 1);
        else if (flavour == edges && place.bits % 8 == 0) value = special[place.bits / 8 % 6];
        memcpy(target, &value, sizeof value);
    }
};

template <typename T> struct Generate<T, typename std::enable_if<std::is_enum<T>::value>::type> {
    static void at(const Place &place, void *target) { *(T *)target = T(place.bits & 1); }
};

template <typename T, size_t count> struct Generate<T[count]> {
    static void at(const Place &place, void *target) {
        for (size_t i = 0; i < count; i++) {
            const std::string suffix = place.is_element ? std::string() : "[" + std::to_string(i) + "]";
            generate<T>(place.member(suffix.c_str(), i), (char *)target + i * sizeof(T));
        }
    }
};

// Pointers that are elements get rows of one buffer in turn.
template <typename T> struct Generate<T *> {
    typedef typename std::conditional<std::is_void<T>::value, unsigned char, T>::type Element;
    static void at(const Place &place, void *target) {
        const size_t rows = 1024, row = place.inputs.is_mixed() ? 256 : 2 * place.inputs.size();
        static size_t next;
        const std::string name = place.is_element ? std::string("rows ") + __PRETTY_FUNCTION__ : place.name;
        if (place.is_element && !place.inputs.buffers.count(name)) next = 0;
        const size_t count = place.is_element ? rows * row : place.inputs.length(name, sizeof(Element));
        Element *start = place.inputs.buffer<Element>(name, count);
        start += place.is_element ? next++ % rows * row : 0;
        memcpy(target, &start, sizeof start);
    }
};

// As much as the device allows, for a kernel with no launch in sight.
template <typename Kernel> size_t all_shared(Kernel *kernel) {
    cudaFuncAttributes attributes;
    int limit = 0;
    cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    cudaFuncGetAttributes(&attributes, (const void *)kernel);
    limit -= (int)attributes.sharedSizeBytes;
    cudaFuncSetAttribute((const void *)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit);
    return limit;
}

// A failed launch does not end the run, so that it is the probe that reports it.
inline void run_case(int number, unsigned seconds) {
    const char *flavours[] = {"spread values", "many ties", "whole numbers", "edge values", "links that end in -1"};
    Inputs inputs;
    inputs.round = number % rounds;
    printf("cuda-refactor case %d\n", number), fflush(stdout);
    alarm(seconds);
    const bool launched = launchers().at(number / rounds)(inputs);
    const cudaError_t refusal = cudaGetLastError();
    if (cudaDeviceSynchronize()) exit(1);
    alarm(0);
    const char *extremes = inputs.flavour() == edges && inputs.is_mixed() ? " and extreme integers" : "";
    std::string text = inputs.shown["launch"];
    inputs.shown.erase("launch");
    for (const auto &entry : inputs.shown) text += ", " + entry.first + " = " + entry.second;
    if (launched && !refusal)
        printf("\ncuda-refactor ran with %s, %s%s\n", text.c_str(), flavours[inputs.flavour()], extremes);
    fflush(stdout);
    for (const auto &entry : inputs.buffers) cudaFree(entry.second);
}

}  // namespace cuda_refactor_driver

#ifdef CUDA_REFACTOR_DRIVER_MAIN
int main() {
    const char *cases = getenv("CUDA_REFACTOR_CASES"), *seconds = getenv("CUDA_REFACTOR_CASE_SECONDS");
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 128 << 20);
    for (int number, length; cases && sscanf(cases, "%d%n", &number, &length) == 1; cases += length)
        cuda_refactor_driver::run_case(number, seconds ? atoi(seconds) : 0);
}
#endif
