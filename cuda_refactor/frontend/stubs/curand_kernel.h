// Stands in for cuRAND's device API where it is not installed. Only the states' sizes and the signatures matter.
#pragma once

struct curandStateXORWOW { double opaque[6]; };
struct curandStateMRG32k3a { double opaque[6]; };
struct __align__(16) curandStatePhilox4_32_10 { double opaque[8]; };
typedef curandStateXORWOW curandState, curandState_t, curandStateXORWOW_t;
typedef curandStateMRG32k3a curandStateMRG32k3a_t;
typedef curandStatePhilox4_32_10 curandStatePhilox4_32_10_t;

__device__ void curand_init(unsigned long long, unsigned long long, unsigned long long, void *);
__device__ unsigned curand(void *);
__device__ unsigned curand_poisson(void *, double);
__device__ float curand_uniform(void *), curand_normal(void *), curand_log_normal(void *, float, float);
__device__ float2 curand_normal2(void *);
__device__ float4 curand_uniform4(void *), curand_normal4(void *);
__device__ double curand_uniform_double(void *), curand_normal_double(void *);
