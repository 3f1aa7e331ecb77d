"""The lowering to LLVM and the bridge to XLA, which the CPU and CUDA share."""
