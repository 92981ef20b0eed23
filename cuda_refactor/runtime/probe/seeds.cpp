// Preloaded into programs that seed their inputs from the clock, so that every run gets the same inputs.
#include <dlfcn.h>
#include <time.h>

template <typename Seed> static void seed_with(const char *function, Seed seed) {
    const long long distance = (long long)seed - (long long)(Seed)time(nullptr);
    const bool is_the_time = distance > -86400 && distance < 86400;
    reinterpret_cast<void (*)(Seed)>(dlsym(RTLD_NEXT, function))(is_the_time ? 1 : seed);
}

#pragma GCC visibility push(default)
// The assembler names avoid a clash with the declarations that nvcc's host compiler may have seen.
void fixed_srand(unsigned seed) __asm__("srand");
void fixed_srandom(unsigned seed) __asm__("srandom");
void fixed_srand48(long seed) __asm__("srand48");
void fixed_srand(unsigned seed) { seed_with("srand", seed); }
void fixed_srandom(unsigned seed) { seed_with("srandom", seed); }
void fixed_srand48(long seed) { seed_with("srand48", seed); }
