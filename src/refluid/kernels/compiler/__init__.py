"""What compiled loops are built from: decorators, SIMD vectors, threads and the disk cache."""
