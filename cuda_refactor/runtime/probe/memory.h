// The program's buffers, and their contents as hashes of chunks.
#pragma once
#include <algorithm>
#include <fstream>
#include <map>

#include "support.h"

struct Buffer {
    uint64_t id;
    std::string kind, name;
    CUdeviceptr address;
    size_t size;
    CUcontext context;
    uint64_t rank = 0;  // among the allocations of its size
    bool was_read = false;
    uint64_t history = 0;  // a checksum of what it held after each launch at which it was not read whole
};

class Memory {
  public:
    std::map<CUdeviceptr, Buffer> live;

    void add(const char *kind, CUdeviceptr address, size_t size, CUcontext context, const std::string &name = "") {
        if (!size || live.count(address)) return;
        live[address] = {++count_, kind, name, address, size, context};
        if (name.empty()) live[address].rank = ++counts_by_size_[size];
    }

    // Names an address in a way that other buffers, which a patch may add, do not change. Empty outside all buffers.
    std::string place(const char *preposition, CUdeviceptr address) const {
        const auto above = live.upper_bound(address);
        if (above == live.begin()) return "";
        const Buffer &buffer = std::prev(above)->second;
        if (address >= buffer.address + buffer.size || !buffer.rank) return "";
        return preposition + ("offset " + std::to_string(address - buffer.address)) + " in buffer " +
               std::to_string(buffer.rank) + " of " + std::to_string(buffer.size) + " bytes";
    }

    // Whether the buffer in which `begin` lies reaches `end`.
    bool holds(CUdeviceptr begin, CUdeviceptr end) const {
        const auto above = live.upper_bound(begin);
        return above != live.begin() && end <= std::prev(above)->first + std::prev(above)->second.size;
    }

    // Gives bytes that the program never sets a known value.
    void fill(CUdeviceptr address, size_t size) const {
        DRIVER(cuCtxSynchronize)();  // a pool may hand out memory that earlier work still uses
        DRIVER(cuMemsetD8)(address, fill_, size);
        DRIVER(cuCtxSynchronize)();
    }
    void fill_on_host(void *address, size_t size) const { memset(address, fill_, size); }
    bool is_sampled(size_t size) const { return size > buffer_limit_; }

    // What reading everything costs, in bytes. A copy takes some time however small it is.
    uint64_t cost() const {
        uint64_t total = 0;
        for (const auto &entry : live) total += std::min<uint64_t>(entry.second.size, buffer_limit_) + (64 << 10);
        return total;
    }

    Record describe(const Buffer &buffer, bool is_last) const {
        Record record;
        record.add("history", buffer.history);
        record.add("id", buffer.id).add("kind", buffer.kind).add("name", buffer.name).add("address", buffer.address);
        return record.add("size", buffer.size).add("offsets", offsets(buffer, is_last));
    }

    // Mapped memory is not, until the program sets its access.
    bool is_readable(const Buffer &buffer) { return copy(buffer, 0, 1); }

    // Empty if the buffer cannot be read.
    std::vector<std::string> read(const Buffer &buffer, bool is_last = false) {
        std::vector<std::string> hashes;
        for (uint64_t offset : offsets(buffer, is_last)) {
            const size_t size = std::min<size_t>(+chunk_size, buffer.size - offset);
            if (!copy(buffer, offset, size)) return {};
            hashes.push_back(hash(size));
            keep(hashes.back(), size);
        }
        return hashes;
    }

    static void extend_history(Buffer &buffer, uint64_t checksum) { buffer.history = mix(buffer.history + 1, checksum); }

    // The driver reserves device addresses in the process too, so these also cover the device heap.
    static std::vector<uint64_t> address_ranges() {
        std::vector<uint64_t> bounds;
        std::ifstream maps("/proc/self/maps");
        unsigned long long start, end;
        for (std::string line; getline(maps, line) && sscanf(line.c_str(), "%llx-%llx", &start, &end) == 2;) {
            if (!bounds.empty() && bounds.back() == start) bounds.back() = end;
            else bounds.insert(bounds.end(), {start, end});
        }
        return bounds;
    }

  private:
    static constexpr size_t chunk_size = 1 << 20;

    // cuMemcpy takes an address that is no longer the device's for the host's, and crashes on it.
    bool copy(const Buffer &buffer, size_t offset, size_t size) {
        const CUdeviceptr start = buffer.address + offset;
        if (buffer.kind == "host" || buffer.kind == "managed") return !DRIVER(cuMemcpy)((CUdeviceptr)chunk_.data(), start, size);
        return !DRIVER(cuMemcpyDtoH)(chunk_.data(), start, size);
    }

    // All chunks, or evenly spaced ones with the first and the last. The one read at the end of a buffer's life takes
    // more, unless that would commit managed pages.
    std::vector<uint64_t> offsets(const Buffer &buffer, bool is_last) const {
        const uint64_t most = buffer_limit_ / chunk_size * (is_last && buffer.kind != "managed" ? 16 : 1);
        const uint64_t chunks = (buffer.size + chunk_size - 1) / chunk_size;
        const uint64_t taken = std::min(chunks, std::max<uint64_t>(2, most));
        std::vector<uint64_t> found = {0};
        for (uint64_t i = 1; i < taken; i++) found.push_back(i * (chunks - 1) / (taken - 1) * chunk_size);
        return found;
    }

    // Every step is a bijection, so a change of one word always shows.
    static uint64_t mix(uint64_t state, uint64_t word) {
        state = (state ^ word) * 0x9e3779b97f4a7c15ull;
        state = (state ^ state >> 32) * 0xd6e8feb86659fd93ull;
        return state ^ state >> 29;
    }

    std::string hash(size_t size) {
        const size_t words = (size + 63) / 64 * 8;
        memset((char *)chunk_.data() + size, 0, words * 8 - size);
        uint64_t lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8}, total = size;
        for (size_t i = 0; i < words; i += 8)
            for (int lane = 0; lane < 8; lane++) lanes[lane] = mix(lanes[lane], chunk_[i + lane]);
        for (uint64_t lane : lanes) total = mix(total, lane);
        char text[17];
        snprintf(text, sizeof text, "%016llx", (unsigned long long)total);
        return text;
    }

    // All runs share one store, so a run adds only the chunks in which it differs.
    void keep(const std::string &name, size_t size) {
        if ((stored_ > store_limit_ && !wanted_.count(name)) || !kept_.insert(name).second) return;
        const std::string path = store_ + "/" + name, staged = path + "." + std::to_string(getpid());
        if (access(path.c_str(), F_OK) == 0) return;
        std::ofstream file(staged, std::ios::binary);
        file.write((const char *)chunk_.data(), size);
        file.close();
        if (file) rename(staged.c_str(), path.c_str());
        stored_ += size + 4096;
    }

    const unsigned char fill_ = (unsigned char)number_setting("FILL");
    const uint64_t buffer_limit_ = number_setting("BUFFER_BYTES"), store_limit_ = number_setting("STORE_BYTES");
    const std::string store_ = setting("STORE");
    const std::set<std::string> wanted_ = list_setting("WANTED");
    std::set<std::string> kept_;
    std::vector<uint64_t> chunk_ = std::vector<uint64_t>(chunk_size / 8);
    std::map<size_t, uint64_t> counts_by_size_;
    uint64_t count_ = 0, stored_ = 0;
};
