// Stands in for the later form of the SDK's helper library.
#pragma once
#include "cutil.h"

void cutilSafeCall(cudaError_t), cutilSafeCallNoSync(cudaError_t), cutilSafeThreadSync(void);
void cutilCheckError(CUTBoolean), cutilCheckMsg(const char *), cutilExit(int, char **);
int cutilDeviceInit(int, char **), cutGetMaxGflopsDeviceId(void);
cudaError_t cutilDeviceSynchronize(void), cutilDeviceReset(void);

#define cutilBankChecker(array, index) array[index]
