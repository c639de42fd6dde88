//===- Vectorize.h - Wider vectors where the host has them ------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_VECTORIZE_H
#define GPUC_LIB_EMULATOR_VECTORIZE_H

/// Compiles a hot loop twice, and picks the version at load time. Both must
/// give the same results, so nothing may depend on contraction.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__AVX2__)
#define GPUC_VECTORIZE __attribute__((target_clones("avx2", "default")))
#else
#define GPUC_VECTORIZE
#endif

#endif // GPUC_LIB_EMULATOR_VECTORIZE_H
