// Stands in for the helpers of NVIDIA's samples, which many projects expect on the include path.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int findCudaDevice(int, const char **), gpuGetMaxGflopsDeviceId(void), gpuDeviceInit(int);
void getLastCudaError(const char *), printLastCudaError(const char *);

#define checkCudaErrors(call) (void)(call)
