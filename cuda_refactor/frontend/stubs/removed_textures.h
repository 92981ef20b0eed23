// Texture and surface references, which CUDA 12 removed. Only the signatures matter.
#pragma once
#if CUDART_VERSION >= 12000

struct textureReference {
    int normalized, sRGB;
    cudaTextureFilterMode filterMode, mipmapFilterMode;
    cudaTextureAddressMode addressMode[3];
    cudaChannelFormatDesc channelDesc;
    unsigned maxAnisotropy;
    float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp;
};
template <class T, int Type = cudaTextureType1D, cudaTextureReadMode Mode = cudaReadModeElementType>
struct __attribute__((device_builtin_texture_type)) texture : textureReference {
    texture(int = 0, cudaTextureFilterMode = cudaFilterModePoint, cudaTextureAddressMode = cudaAddressModeClamp);
};
struct surfaceReference { cudaChannelFormatDesc channelDesc; };
template <class T, int Type = 1> struct __attribute__((device_builtin_surface_type)) surface : surfaceReference {};

template <class T> struct __normalized_texel { typedef float type; };
#define __NORMALIZED(count) \
    template <> struct __normalized_texel<char##count> { typedef float##count type; }; \
    template <> struct __normalized_texel<uchar##count> { typedef float##count type; }; \
    template <> struct __normalized_texel<short##count> { typedef float##count type; }; \
    template <> struct __normalized_texel<ushort##count> { typedef float##count type; };
__NORMALIZED(1) __NORMALIZED(2) __NORMALIZED(4)
#undef __NORMALIZED

#define __FETCH(name, ...) \
    template <class T, int Type> __device__ T name(texture<T, Type, cudaReadModeElementType>, __VA_ARGS__); \
    template <class T, int Type> \
    __device__ typename __normalized_texel<T>::type name(texture<T, Type, cudaReadModeNormalizedFloat>, __VA_ARGS__);
__FETCH(tex1Dfetch, int)
__FETCH(tex1D, float)
__FETCH(tex2D, float, float)
__FETCH(tex3D, float, float, float)
__FETCH(tex1DLayered, float, int)
__FETCH(tex2DLayered, float, float, int)
__FETCH(texCubemap, float, float, float)
#undef __FETCH

#define __SURFACE(shape, ...) \
    template <class T, int Type> \
    __device__ void surf##shape##read(T *, surface<void, Type>, __VA_ARGS__, cudaSurfaceBoundaryMode = cudaBoundaryModeTrap); \
    template <class T, int Type> \
    __device__ void surf##shape##write(T, surface<void, Type>, __VA_ARGS__, cudaSurfaceBoundaryMode = cudaBoundaryModeTrap);
__SURFACE(1D, int)
__SURFACE(2D, int, int)
__SURFACE(3D, int, int, int)
#undef __SURFACE

template <class... Rest> cudaError_t cudaBindTexture(size_t *, const Rest &...);
template <class... Rest> cudaError_t cudaBindTexture2D(size_t *, const Rest &...);
template <class... All> cudaError_t cudaBindTextureToArray(const All &...);
template <class... All> cudaError_t cudaBindSurfaceToArray(const All &...);
template <class Texture> cudaError_t cudaUnbindTexture(const Texture &);
template <class Symbol> cudaError_t cudaGetTextureReference(const textureReference **, const Symbol &);

#endif
