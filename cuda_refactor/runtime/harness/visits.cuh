/* Put before a patched file to count the visits to its changes. Valid C, for host files. */
#ifndef CUDA_REFACTOR_VISIT
#ifndef __CUDACC_RTC__
#include <stdio.h>
#include <stdlib.h>

static __attribute__((unused)) void cuda_refactor_host_visit(int site) {
    static unsigned counts[CUDA_REFACTOR_SITES];
    const char *path = getenv("CUDA_REFACTOR_VISITS");
    FILE *file = path && counts[site] < 1024 ? fopen(path, "a") : 0;
    if (file) counts[site]++, fprintf(file, "%d\n", site), fclose(file);
}
#endif

#ifdef __CUDACC__
static __device__ unsigned long long cuda_refactor_visits[CUDA_REFACTOR_SITES];

static __device__ __attribute__((unused)) void cuda_refactor_device_visit(int site) {
    if (*(volatile unsigned long long *)&cuda_refactor_visits[site] >= 1 << 24) return;
#if CUDA_REFACTOR_PRINTS_VISITS
    if (atomicAdd(&cuda_refactor_visits[site], 1ull) == 0) printf("\ncuda-refactor visited %d\n", site);
#else
    atomicAdd(&cuda_refactor_visits[site], 1ull);
#endif
}
#endif

#ifdef __CUDA_ARCH__
#define CUDA_REFACTOR_VISIT(site) cuda_refactor_device_visit(site)
#else
#define CUDA_REFACTOR_VISIT(site) cuda_refactor_host_visit(site)
#endif
#endif
