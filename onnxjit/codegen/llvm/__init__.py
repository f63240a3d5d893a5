"""What kernels of every target share: numbers, vectors and exact arithmetic, defined in LLVM."""
