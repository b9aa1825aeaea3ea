// The innermost loops over rows. A set of rows is a bit for each.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <vector>

#include "../../native/instruction_sets.h"
#include "drafts.h"

namespace bcart::short_tree {

using RowSet = std::vector<uint64_t>;

// From 64 bytes that are each 0 or 255.
inline uint64_t PackFlags(const uint8_t* flags) {
  uint64_t bits = 0;
#if defined(__x86_64__)
  for (int i = 0; i < 64; i += 16)
    bits |= uint64_t(_mm_movemask_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(flags + i)))) << i;
#else
  for (int i = 0; i < 64; i += 8) {
    uint64_t eight;
    std::memcpy(&eight, flags + i, 8);
    bits |= (eight & 0x0101010101010101) * 0x0102040810204080 >> 56 << i;  // gathers them in the highest byte
  }
#endif
  return bits;
}

template <class Value, class Test>
void MarkRows(const Value* __restrict values, int64_t n_rows, uint64_t* __restrict rows, Test test) {
  constexpr int kAtOnce = 1024;
  uint8_t flags[kAtOnce];
  for (int64_t start = 0; start < n_rows; start += kAtOnce) {
    const int n = std::min<int64_t>(kAtOnce, n_rows - start);
    for (int i = 0; i < n; ++i) flags[i] = -uint8_t(test(values[start + i]));
    std::fill(flags + n, flags + (n + 63) / 64 * 64, 0);
    for (int i = 0; i < n; i += 64) *rows++ = PackFlags(flags + i);
  }
}

// Calls `use` with a column's codes, and a function from a code to whether it goes left.
template <class Use>
void WithTest(const Column& column, const Rule& rule, Use use) {
  column.WithCodes([&](const auto* codes) {
    using Code = std::decay_t<decltype(*codes)>;
    if (!column.categorical) {
      const Code end = rule.cut + 1, missing = column.n_codes;
      if (!rule.missing_left) return use(codes, [end](Code code) -> bool { return code < end; });
      return use(codes, [end, missing](Code code) -> bool { return (code < end) | (code == missing); });
    }
    if (column.n_codes < 32)
      return use(codes, [word = rule.subset[0]](uint32_t code) -> bool { return word >> code & 1; });
    use(codes, [words = rule.subset.data()](uint32_t code) -> bool { return words[code / 32] >> code % 32 & 1; });
  });
}

inline constexpr auto kBitsOfByte = [] {
  std::array<std::array<uint32_t, 8>, 256> places{};
  for (int byte = 0; byte < 256; ++byte)
    for (int bit = 0, n = 0; bit < 8; ++bit)
      if (byte >> bit & 1) places[byte][n++] = bit;
  return places;
}();

// Writes the rows of one word, and up to 16 more numbers that mean nothing.
template <class Ops>
inline void ListWord(Ops, uint64_t bits, uint32_t first, uint32_t* rows) {
  using Eight = uint32_t __attribute__((vector_size(32), aligned(4), may_alias));
  if (__builtin_popcountll(bits) <= 4) {
    for (int i = 0; i < 4; ++i, bits &= bits - 1) rows[i] = first + __builtin_ctzll(bits | uint64_t{1} << 63);
    return;
  }
  for (int byte = 0; byte < 8; ++byte, bits >>= 8, first += 8) {
    *reinterpret_cast<Eight*>(rows) = *reinterpret_cast<const Eight*>(kBitsOfByte[bits & 255].data()) + first;
    rows += __builtin_popcount(bits & 255);
  }
}

#if defined(__x86_64__)
__attribute__((BCART_AVX512)) inline void ListWord(Avx512, uint64_t bits, uint32_t first, uint32_t* rows) {
  __m512i own = _mm512_add_epi32(_mm512_set1_epi32(first),
                                 _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
  for (int part = 0; part < 4; ++part, bits >>= 16, own = _mm512_add_epi32(own, _mm512_set1_epi32(16))) {
    _mm512_storeu_si512(rows, _mm512_mask_compress_epi32(own, uint16_t(bits), own));
    rows += __builtin_popcount(uint16_t(bits));
  }
}
#endif

constexpr int kBlockRows = 256, kBlockRoom = kBlockRows + 64 + 16;

// Calls `use(rows, n)` on the rows of the words `word_at(i)`, a block at a time, until it returns false.
template <int kRows = kBlockRows, class Ops, class WordAt, class Use>
void EachBlock(Ops ops, int64_t n_words, WordAt word_at, Use use) {
  uint32_t rows[kBlockRoom];
  int n = 0;
  for (int64_t start = 0; start < n_words; start += 64) {
    // Looking for empty words in bulk spares a guess at a branch for each.
    uint64_t words[64], held = 0;
    const int count = std::min<int64_t>(64, n_words - start);
    for (int i = 0; i < count; ++i) words[i] = word_at(start + i), held |= uint64_t{words[i] != 0} << i;
    for (; held; held &= held - 1) {
      const int i = __builtin_ctzll(held);
      ListWord(ops, words[i], 64 * (start + i), rows + n);
      if ((n += __builtin_popcountll(words[i])) < kRows) continue;
      if (!use(rows, n)) return;
      n = 0;
    }
  }
  if (n) use(rows, n);
}

using Pair = int64_t __attribute__((vector_size(16), aligned(8), may_alias));

// Calls `use` with the number of pairs in an even `width`, as a constant if it is small.
template <class Use>
void WithPairs(int width, Use use) {
  if (width == 2) return use(std::integral_constant<int, 1>{});
  if (width == 4) return use(std::integral_constant<int, 2>{});
  use(width / 2);
}

// Keeps a loop scalar. Vectors would gather its values and multiply them in halves, which is slower.
inline int64_t InRegister(int64_t value) {
  asm("" : "+r"(value));
  return value;
}

// A block's statistics, times their rows' counts and a sign.
template <class Pairs>
void Weigh(const SearchTable& table, Pairs pairs, const int32_t* counts, int sign, const uint32_t* rows, int n,
           int64_t* __restrict weighed) {
  const int64_t *statistics = table.statistics, stride = table.n_statistics;
  for (int i = 0; i < n; ++i) {
    const int64_t count = counts[rows[i]] * sign, *own = statistics + rows[i] * stride;
    for (int k = 0; k < 2 * pairs; ++k) weighed[i * 2 * pairs + k] = InRegister(own[k] * count);
  }
}

template <class Pairs, class BinOf>
void AddToBins(const int64_t* weighed, Pairs pairs, const uint32_t* rows, int n, int64_t* cells, BinOf bin_of) {
  for (int i = 0; i < n; ++i) {
    Pair* cell = reinterpret_cast<Pair*>(cells) + size_t(bin_of(rows[i])) * pairs;
    for (int k = 0; k < pairs; ++k) cell[k] += reinterpret_cast<const Pair*>(weighed)[i * pairs + k];
  }
}

// Rows are the outer loop, so that one column's run of equal bins waits behind the others' work.
template <int kBytes, class Pairs>
void AddToColumns(const int64_t* weighed, Pairs pairs, const uint32_t* rows, int n, const uint8_t* bins, size_t stride,
                  int64_t* const* cells_by_byte) {
  Pair* cells[kBytes];
  for (int byte = 0; byte < kBytes; ++byte) cells[byte] = reinterpret_cast<Pair*>(cells_by_byte[byte]);
  // With a row's bins fetched beforehand, no addition waits to learn where it goes.
  uint64_t fetched[kBlockRoom];
  for (int i = 0; i < n; ++i) fetched[i] = 0, std::memcpy(&fetched[i], bins + rows[i] * stride, kBytes);
  for (int i = 0; i < n; ++i) {
    const uint64_t own = fetched[i];
    for (int k = 0; k < pairs; ++k) {
      const Pair value = reinterpret_cast<const Pair*>(weighed)[i * pairs + k];
#pragma GCC unroll 8
      for (int byte = 0; byte < kBytes; ++byte) cells[byte][(own >> 8 * byte & 255) * pairs + k] += value;
    }
  }
}

}  // namespace bcart::short_tree
