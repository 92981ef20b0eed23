/* Included before each file of an original. It numbers a block's threads backwards, which changes who wins a race
   within a warp. Valid C. */
#ifdef __CUDA_ARCH__
static __device__ __forceinline__ uint3 cuda_refactor_reversed() {
    return make_uint3(blockDim.x - 1 - threadIdx.x, blockDim.y - 1 - threadIdx.y, blockDim.z - 1 - threadIdx.z);
}
#define threadIdx cuda_refactor_reversed()
#endif
