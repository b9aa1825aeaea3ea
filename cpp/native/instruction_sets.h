// Picks the vector operations at run time, and compiles a piece of work for each choice.
#pragma once

#include "vector_ops.h"

namespace bcart {

// As INSTRUCTION_SETS in _native/library.py.
enum InstructionSet { kPortable = 0, kAvx2 = 1, kAvx512 = 2 };

#if defined(__x86_64__)
constexpr bool kHasVectorOps = true;
#else
constexpr bool kHasVectorOps = false;
#endif

inline InstructionSet BestInstructionSet() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return kPortable;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? kAvx512 : kAvx2;
#else
  return kPortable;
#endif
}

template <class Choice>
void ChooseOps([[maybe_unused]] int instruction_set, Choice choice) {
#if defined(__x86_64__)
  if (instruction_set == kAvx512) return choice(Avx512{});
  if (instruction_set == kAvx2) return choice(Avx2{});
#endif
  choice(Portable{});
}

// `flatten` compiles the whole of `work` anew for the target; no shared function is affected.
template <class Work>
__attribute__((flatten)) void RunWith(Portable, Work work) { work(); }
#if defined(__x86_64__)
template <class Work>
__attribute__((BCART_AVX2, flatten)) void RunWith(Avx2, Work work) { work(); }
template <class Work>
__attribute__((BCART_AVX512, flatten)) void RunWith(Avx512, Work work) { work(); }
#endif

}  // namespace bcart
