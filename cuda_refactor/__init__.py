"""Rewrites how CUDA kernels use memory. The Python API is `cuda_refactor.engine.analyse.analyse`."""
