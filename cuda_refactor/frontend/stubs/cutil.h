// Stands in for the helper library of the CUDA SDK up to 4.2, where a project does not bring its own.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum CUTBoolean { CUTFalse = 0, CUTTrue = 1 };
CUTBoolean cutCreateTimer(unsigned *), cutDeleteTimer(unsigned), cutResetTimer(unsigned);
CUTBoolean cutStartTimer(unsigned), cutStopTimer(unsigned);
float cutGetTimerValue(unsigned), cutGetAverageTimerValue(unsigned);
CUTBoolean cutCheckCmdLineFlag(int, const char **, const char *);
CUTBoolean cutGetCmdLineArgumenti(int, const char **, const char *, int *);
CUTBoolean cutGetCmdLineArgumentf(int, const char **, const char *, float *);
CUTBoolean cutGetCmdLineArgumentstr(int, const char **, const char *, char **);
CUTBoolean cutComparef(const float *, const float *, unsigned), cutComparei(const int *, const int *, unsigned);
CUTBoolean cutComparefe(const float *, const float *, unsigned, float);
CUTBoolean cutCompareL2fe(const float *, const float *, unsigned, float);
char *cutFindFilePath(const char *, const char *);
void cutFree(void *);

#define CUDA_SAFE_CALL(call) (void)(call);
#define CUDA_SAFE_CALL_NO_SYNC(call) (void)(call);
#define CU_SAFE_CALL(call) (void)(call);
#define CUFFT_SAFE_CALL(call) (void)(call);
#define CUT_SAFE_CALL(call) (void)(call);
#define CUT_SAFE_MALLOC(call) (void)(call);
#define CUT_CONDITION(condition) (void)(condition);
#define CUT_CHECK_ERROR(message) (void)cudaGetLastError();
#define CUT_DEVICE_INIT(...) (void)cudaSetDevice(0);
#define CUT_EXIT(...) exit(0);
#define CUT_BANK_CHECKER(array, index) array[index]
