// Picks the vector operations at run time, and compiles a piece of work for each choice.
#pragma once

#include "vector_ops.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace bcart {

// As INSTRUCTION_SETS in _native/library.py.
enum InstructionSet { kPortable = 0, kAvx2 = 1, kAvx512 = 2 };

#if defined(__x86_64__)
constexpr bool kHasVectorOps = true;
#else
constexpr bool kHasVectorOps = false;
#endif

// Asks the processor itself, since under Zig's run time `__builtin_cpu_supports` finds nothing.
inline InstructionSet FindInstructionSet() {
#if defined(__x86_64__)
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax, ebx, ecx, edx, saved;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has(ecx, bit_OSXSAVE)) return kPortable;
  // The registers that the operating system saves between threads.
  constexpr unsigned kYmm = 0x06, kZmm = 0xe6;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return kPortable;
  if (!has(saved, kYmm) || !has(ebx, bit_AVX2 | bit_BMI | bit_BMI2)) return kPortable;
  const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
  return has(saved, kZmm) && has(ebx, avx512) ? kAvx512 : kAvx2;
#else
  return kPortable;
#endif
}

inline InstructionSet BestInstructionSet() {
  static const InstructionSet best = FindInstructionSet();
  return best;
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
template <class Work, class... Given>
__attribute__((flatten)) auto RunWith(Portable, Work work, Given... given) { return work(given...); }
#if defined(__x86_64__)
template <class Work, class... Given>
__attribute__((BCART_AVX2, flatten)) auto RunWith(Avx2, Work work, Given... given) { return work(given...); }
template <class Work, class... Given>
__attribute__((BCART_AVX512, flatten)) auto RunWith(Avx512, Work work, Given... given) { return work(given...); }
#endif

// Runs `work(ops)`, compiled for the best instructions that this processor has.
template <class Work>
void Vectorised(Work work) {
  ChooseOps(BestInstructionSet(), [&](auto ops) { RunWith(ops, [&] { work(ops); }); });
}

}  // namespace bcart
