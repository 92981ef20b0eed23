// Clang gives namespace std a malloc and a free of its own, so `using namespace std` makes each call ambiguous.
#pragma once
#pragma clang system_header
__device__ void *malloc(size_t) __attribute__((enable_if(true, "")));
__device__ void free(void *) __attribute__((enable_if(true, "")));
