// The loads and stores with a cache hint that Clang's headers lack.
#pragma once
#pragma clang system_header
template <typename T> __device__ T __ldca(const T *);
template <typename T> __device__ T __ldlu(const T *);
template <typename T, typename V> __device__ void __stwb(T *, V);
template <typename T, typename V> __device__ void __stcg(T *, V);
template <typename T, typename V> __device__ void __stcs(T *, V);
