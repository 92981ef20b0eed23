namespace cuda_refactor {
struct WithBytes {  // A copy of a launch's configuration, with other shared bytes.
    cudaLaunchConfig_t config;
    WithBytes(const cudaLaunchConfig_t *given, size_t bytes) : config(*given) { config.dynamicSmemBytes = bytes; }
    operator const cudaLaunchConfig_t *() const { return &config; }
};
}  // namespace cuda_refactor
