// Clang includes this header, which NVIDIA's runtime wheels do not have. Nothing in it is needed.
