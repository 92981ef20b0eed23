// nvcc offers printf and these on the host too; Clang's headers have them only on the device.
#pragma once
#include <stdio.h>

__host__ float rsqrtf(float), rsqrt(float);
__host__ double rsqrt(double);

#define __ON_HOST(Result, Left, Right) __host__ Result min(Left, Right); __host__ Result max(Left, Right);
#define __INTEGERS(T) \
    __ON_HOST(T, T, T) __ON_HOST(unsigned T, unsigned T, unsigned T) \
    __ON_HOST(unsigned T, T, unsigned T) __ON_HOST(unsigned T, unsigned T, T)
__INTEGERS(int) __INTEGERS(long) __INTEGERS(long long)
__ON_HOST(float, float, float) __ON_HOST(double, double, double)
__ON_HOST(double, float, double) __ON_HOST(double, double, float)
#undef __INTEGERS
#undef __ON_HOST
