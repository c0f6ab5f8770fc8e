"""The GPU as the host sees it: whether it works, what disturbs its timings, and how its rates are written.

The host never starts CUDA. It reads the driver through `system/nvml.py`, and `benchmarks/_gpu/` runs the kernels.
"""
