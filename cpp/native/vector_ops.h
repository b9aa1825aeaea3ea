// The innermost loops: in plain C++ for any processor, and for AVX2 and AVX-512.
#pragma once

#include <array>
#include <cstdint>

#include "../tree/tree.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define BCART_AVX2 target("avx2,bmi,bmi2,lzcnt,popcnt")
#define BCART_AVX512 target("avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi,bmi2,lzcnt,popcnt")
#endif

namespace bcart {

// The unfilled middle of a run that is being divided: left rows fill it from the front.
struct Gap {
  uint32_t* front;
  uint32_t* back;
};

// 64 rows' flags, and their values.
struct MaskedWord {
  const uint64_t* flags;
  const int64_t* values;
};

struct Portable {
  // Past this many statistics, visiting each row once beats a masked sum for each statistic.
  static constexpr int kMostMaskedSums = 1;

  // A bit for each of `kSlotsAtOnce` values that equals `wanted`.
  static uint32_t Matches(const uint32_t* values, uint32_t wanted) {
    uint32_t found = 0;
    for (int index = 0; index < kSlotsAtOnce; ++index) found |= (values[index] == wanted) << index;
    return found;
  }

  // And for each that is less. All are below 2^31.
  static uint32_t Below(const uint32_t* values, uint32_t bound) {
    uint32_t found = 0;
    for (int index = 0; index < kSlotsAtOnce; ++index) found |= (values[index] < bound) << index;
    return found;
  }

  static int32_t CountCommon(const uint64_t* first, const uint64_t* second, int words) {
    int32_t count = 0;
    for (int word = 0; word < words; ++word) count += __builtin_popcountll(first[word] & second[word]);
    return count;
  }

  static bool AnyOfFour(const void* address) {
    const auto* words = static_cast<const uint64_t*>(address);
    return words[0] | words[1] | words[2] | words[3];
  }

  // Over the words that `word_at` lists.
  template <class WordAt>
  static int64_t MaskedSum(int count, WordAt word_at) {
    int64_t sum = 0;
    for (int index = 0; index < count; ++index) {
      const MaskedWord word = word_at(index);
      for (uint64_t bits = *word.flags; bits; bits &= bits - 1) sum += word.values[__builtin_ctzll(bits)];
    }
    return sum;
  }

  // Puts the rows whose key is `cut` or less on the left of the gap, and the others on its right.
  static Gap Partition(const uint32_t* rows, const uint16_t* keys, int count, uint16_t cut, Gap gap) {
    for (int index = 0; index < count; ++index) {
      const bool left = keys[index] <= cut;
      gap.front[0] = gap.back[-1] = rows[index];
      gap.front += left;
      gap.back -= !left;
    }
    return gap;
  }
};

#if defined(__x86_64__)
// For each byte of flags, the unflagged lanes and then the flagged ones, a byte for each lane.
constexpr std::array<uint64_t, 256> LaneOrders() {
  std::array<uint64_t, 256> orders{};
  for (int flags = 0; flags < 256; ++flags)
    for (int flag = 1; flag >= 0; --flag)
      for (int lane = 7; lane >= 0; --lane)
        if ((flags >> lane & 1) == flag) orders[flags] = orders[flags] << 8 | lane;
  return orders;
}

inline __m128i BitsInNibbles() { return _mm_set_epi64x(0x0403030203020201, 0x0302020102010100); }

struct Avx2 {
  static constexpr int kMostMaskedSums = 2;

  __attribute__((BCART_AVX2)) static __m256i Load(const void* address) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(address));
  }

  __attribute__((BCART_AVX2)) static uint32_t Flags(__m256i lanes) {
    return _mm256_movemask_ps(_mm256_castsi256_ps(lanes));
  }

  __attribute__((BCART_AVX2)) static uint32_t Matches(const uint32_t* values, uint32_t wanted) {
    const __m256i lanes = _mm256_set1_epi32(wanted);
    return Flags(_mm256_cmpeq_epi32(Load(values), lanes)) |
           Flags(_mm256_cmpeq_epi32(Load(values + 8), lanes)) << 8;
  }

  __attribute__((BCART_AVX2)) static uint32_t Below(const uint32_t* values, uint32_t bound) {
    const __m256i lanes = _mm256_set1_epi32(bound);
    return Flags(_mm256_cmpgt_epi32(lanes, Load(values))) | Flags(_mm256_cmpgt_epi32(lanes, Load(values + 8))) << 8;
  }

  // A shuffle looks up the bits in each half of a byte.
  __attribute__((BCART_AVX2)) static int32_t CountCommon(const uint64_t* first, const uint64_t* second, int words) {
    const __m256i table = _mm256_broadcastsi128_si256(BitsInNibbles()), low = _mm256_set1_epi8(15);
    __m256i sums = {};
    int word = 0;
    for (; word + 4 <= words; word += 4) {
      const __m256i bits = Load(first + word) & Load(second + word);
      sums += _mm256_sad_epu8(_mm256_shuffle_epi8(table, bits & low) +
                              _mm256_shuffle_epi8(table, _mm256_srli_epi64(bits, 4) & low), __m256i{});
    }
    return sums[0] + sums[1] + sums[2] + sums[3] + Portable::CountCommon(first + word, second + word, words - word);
  }

  __attribute__((BCART_AVX2)) static bool AnyOfFour(const void* words) {
    return !_mm256_testz_si256(Load(words), Load(words));
  }

  // A masked load reads each lane's top bit, so four rows at a time are shifted up to it.
  template <class WordAt>
  __attribute__((BCART_AVX2)) static int64_t MaskedSum(int count, WordAt word_at) {
    __m256i sums[2] = {};
    for (int index = 0; index < count; ++index) {
      const MaskedWord word = word_at(index);
      const __m256i bits = _mm256_sllv_epi64(_mm256_set1_epi64x(*word.flags), _mm256_setr_epi64x(3, 2, 1, 0));
#pragma GCC unroll 16
      for (int four = 0; four < 16; ++four)
        sums[four & 1] += _mm256_maskload_epi64(reinterpret_cast<const long long*>(word.values) + 4 * four,
                                                _mm256_slli_epi64(bits, 60 - 4 * four));
    }
    const __m256i sum = sums[0] + sums[1];
    return sum[0] + sum[1] + sum[2] + sum[3];
  }

  // One shuffled vector is stored at both ends of the gap. The gap's length is by then a multiple
  // of 8, so the two stores either miss each other or coincide.
  __attribute__((BCART_AVX2)) static Gap Partition(const uint32_t* rows, const uint16_t* keys,
                                                   int count, uint16_t cut, Gap gap) {
    static constexpr std::array<uint64_t, 256> kOrders = LaneOrders();
    gap = Portable::Partition(rows, keys, count % 8, cut, gap);
    for (int index = count % 8; index < count; index += 8) {
      const __m256i key = _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(keys + index)));
      const uint32_t right = Flags(_mm256_cmpgt_epi32(key, _mm256_set1_epi32(cut)));
      const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kOrders[right]));
      const __m256i divided = _mm256_permutevar8x32_epi32(Load(rows + index), order);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(gap.front), divided);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(gap.back - 8), divided);
      gap.front += 8 - __builtin_popcount(right);
      gap.back -= __builtin_popcount(right);
    }
    return gap;
  }
};

struct Avx512 {
  static constexpr int kMostMaskedSums = 4;

  __attribute__((BCART_AVX512)) static uint32_t Matches(const uint32_t* values, uint32_t wanted) {
    return _mm512_cmpeq_epi32_mask(_mm512_loadu_si512(values), _mm512_set1_epi32(wanted));
  }

  __attribute__((BCART_AVX512)) static uint32_t Below(const uint32_t* values, uint32_t bound) {
    return _mm512_cmplt_epu32_mask(_mm512_loadu_si512(values), _mm512_set1_epi32(bound));
  }

  __attribute__((BCART_AVX512)) static int32_t CountCommon(const uint64_t* first, const uint64_t* second, int words) {
    const __m512i table = _mm512_broadcast_i32x4(BitsInNibbles()), low = _mm512_set1_epi8(15);
    __m512i sums = {};
    int word = 0;
    for (; word + 8 <= words; word += 8) {
      const __m512i bits = _mm512_loadu_si512(first + word) & _mm512_loadu_si512(second + word);
      sums += _mm512_sad_epu8(_mm512_shuffle_epi8(table, bits & low) +
                              _mm512_shuffle_epi8(table, _mm512_srli_epi64(bits, 4) & low), __m512i{});
    }
    return _mm512_reduce_add_epi64(sums) + Portable::CountCommon(first + word, second + word, words - word);
  }

  __attribute__((BCART_AVX512)) static bool AnyOfFour(const void* words) { return Avx2::AnyOfFour(words); }

  template <class WordAt>
  __attribute__((BCART_AVX512)) static int64_t MaskedSum(int count, WordAt word_at) {
    __m512i sums[4] = {};
    for (int index = 0; index < count; ++index) {
      const MaskedWord word = word_at(index);
      const auto* masks = reinterpret_cast<const uint8_t*>(word.flags);
#pragma GCC unroll 8
      for (int byte = 0; byte < 8; ++byte)
        sums[byte & 3] = _mm512_mask_add_epi64(sums[byte & 3], masks[byte], sums[byte & 3],
                                               _mm512_loadu_si512(word.values + 8 * byte));
    }
    return _mm512_reduce_add_epi64(sums[0] + sums[1] + sums[2] + sums[3]);
  }

  __attribute__((BCART_AVX512)) static Gap Partition(const uint32_t* rows, const uint16_t* keys,
                                                     int count, uint16_t cut, Gap gap) {
    for (int index = 0; index < count; index += 16) {
      const __mmask16 live = _bzhi_u32(0xFFFF, std::min(count - index, 16));
      const __m512i row = _mm512_maskz_loadu_epi32(live, rows + index);
      const __mmask16 left = _mm256_mask_cmple_epu16_mask(
          live, _mm256_maskz_loadu_epi16(live, keys + index), _mm256_set1_epi16(cut));
      const int lefts = __builtin_popcount(left), rights = __builtin_popcount(live ^ left);
      gap.back -= rights;
      _mm512_mask_storeu_epi32(gap.front, (1u << lefts) - 1, _mm512_maskz_compress_epi32(left, row));
      _mm512_mask_storeu_epi32(gap.back, (1u << rights) - 1, _mm512_maskz_compress_epi32(live ^ left, row));
      gap.front += lefts;
    }
    return gap;
  }
};
#endif

}  // namespace bcart
