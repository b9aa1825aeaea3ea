// The innermost loops, in a portable form and for AVX-512.
#pragma once

#include <cstdint>

#include "tree.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define BCART_AVX2 target("avx2,bmi,bmi2,lzcnt,popcnt")
#define BCART_AVX512 target("avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi,bmi2,lzcnt,popcnt")
#endif

namespace bcart {

// Plain C++, which the compiler vectorises for whichever processor the caller targets.
struct Portable {
  static constexpr bool kMaskedAdds = false;

  static int64_t MaskedSum(const uint64_t* rows, int words, const int64_t* values) {
    int64_t sum = 0;
    for (int word = 0; word < words; ++word, values += 64)
      for (uint64_t bits = rows[word]; bits; bits &= bits - 1) sum += values[__builtin_ctzll(bits)];
    return sum;
  }

  // Writes the rows that go left from `front` upwards, and the others from `back` downwards.
  static int64_t Partition(const uint32_t* rows, int64_t count, const uint16_t* codes,
                           const Rule& rule, uint32_t* front, uint32_t* back) {
    int64_t n_left = 0;
    for (int64_t index = 0; index < count; ++index) {
      const uint32_t row = rows[index];
      const bool left = rule.GoesLeft(codes[row]);
      front[n_left] = back[-1] = row;
      n_left += left;
      back -= !left;
    }
    return n_left;
  }
};

#if defined(__x86_64__)
struct Avx512 {
  static constexpr bool kMaskedAdds = true;

  __attribute__((BCART_AVX512)) static int64_t MaskedSum(const uint64_t* rows, int words,
                                                         const int64_t* values) {
    const auto* masks = reinterpret_cast<const uint8_t*>(rows);
    __m512i even = _mm512_setzero_si512(), odd = even;
    for (int word = 0; word < words; ++word, masks += 8, values += 64) {
#pragma GCC unroll 4
      for (int byte = 0; byte < 8; byte += 2) {
        even = _mm512_mask_add_epi64(even, masks[byte], even, _mm512_loadu_si512(values + 8 * byte));
        odd = _mm512_mask_add_epi64(odd, masks[byte + 1], odd,
                                    _mm512_loadu_si512(values + 8 * byte + 8));
      }
    }
    return _mm512_reduce_add_epi64(_mm512_add_epi64(even, odd));
  }

  __attribute__((BCART_AVX512)) static int64_t Partition(const uint32_t* rows, int64_t count,
                                                         const uint16_t* codes, const Rule& rule,
                                                         uint32_t* front, uint32_t* back) {
    const __m512i missing = _mm512_set1_epi32(kMissing), one = _mm512_set1_epi32(1);
    const __m512i cut = _mm512_set1_epi32(rule.cut), zero = _mm512_setzero_si512();
    const __mmask16 missing_left = rule.missing_left ? 0xFFFF : 0;
    int64_t n_left = 0;
    for (int64_t index = 0; index < count; index += 16) {
      const __mmask16 live = count - index >= 16 ? 0xFFFF : (1u << (count - index)) - 1;
      const __m512i row = _mm512_maskz_loadu_epi32(live, rows + index);
      // A gather reads 32 bits: fetch the aligned pair of codes, and shift down the odd rows'.
      const __m512i pair = _mm512_mask_i32gather_epi32(zero, live, _mm512_srli_epi32(row, 1), codes, 4);
      const __m512i code = _mm512_and_si512(
          _mm512_srlv_epi32(pair, _mm512_slli_epi32(_mm512_and_si512(row, one), 4)), missing);
      const __mmask16 present = _mm512_mask_cmpneq_epi32_mask(live, code, missing);
      __mmask16 left;
      if (rule.subset) {
        const __m512i word =
            _mm512_mask_i32gather_epi32(zero, present, _mm512_srli_epi32(code, 5), rule.subset, 4);
        left = _mm512_test_epi32_mask(_mm512_rorv_epi32(word, code), one);
      } else {
        left = _mm512_mask_cmple_epi32_mask(present, code, cut);
      }
      left |= live & ~present & missing_left;
      const __mmask16 right = live & ~left;
      const int lefts = __builtin_popcount(left), rights = __builtin_popcount(right);
      _mm512_mask_storeu_epi32(front + n_left, (1u << lefts) - 1, _mm512_maskz_compress_epi32(left, row));
      back -= rights;
      _mm512_mask_storeu_epi32(back, (1u << rights) - 1, _mm512_maskz_compress_epi32(right, row));
      n_left += lefts;
    }
    return n_left;
  }
};
#endif

// Adds up the statistics of the rows that `each_row` lists, into one leaf of `sums`.
template <int kStatistics, class EachRow>
void AddRowsOfWidth(const Rows& table, EachRow each_row, const Sums& sums, int leaf) {
  constexpr int kMostStatistics = 1024;
  const int width = kStatistics ? kStatistics : table.n_statistics;
  int64_t totals[kStatistics ? kStatistics : kMostStatistics];
  for (int statistic = 0; statistic < width; ++statistic) totals[statistic] = 0;
  each_row([&](int64_t row) {
    const int64_t* __restrict values = table.statistics + row * width;
    for (int statistic = 0; statistic < width; ++statistic) totals[statistic] += values[statistic];
  });
  for (int statistic = 0; statistic < width; ++statistic) sums.At(statistic, leaf) = totals[statistic];
}

template <class EachRow>
void AddRows(const Rows& table, EachRow each_row, const Sums& sums, int leaf) {
  switch (table.n_statistics) {
    case 2: return AddRowsOfWidth<2>(table, each_row, sums, leaf);
    case 3: return AddRowsOfWidth<3>(table, each_row, sums, leaf);
    case 4: return AddRowsOfWidth<4>(table, each_row, sums, leaf);
    default: return AddRowsOfWidth<0>(table, each_row, sums, leaf);
  }
}

enum InstructionSet { kPortable = 0, kAvx2 = 1, kAvx512 = 2 };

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

// `flatten` compiles the whole of `work` anew for the target; no shared function is affected.
#if defined(__x86_64__)
template <class Work>
__attribute__((BCART_AVX512, flatten)) void RunAvx512(Work work) { work(Avx512{}); }
template <class Work>
__attribute__((BCART_AVX2, flatten)) void RunAvx2(Work work) { work(Portable{}); }
#endif

template <class Work>
void RunWith([[maybe_unused]] int instruction_set, Work work) {
#if defined(__x86_64__)
  if (instruction_set == kAvx512) return RunAvx512(work);
  if (instruction_set == kAvx2) return RunAvx2(work);
#endif
  work(Portable{});
}

}  // namespace bcart
