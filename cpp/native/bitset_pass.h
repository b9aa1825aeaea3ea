// The row pass for small tables: a set of rows is a bitset, and a split is an AND.
#pragma once

#include <algorithm>
#include <cstdint>

#include "sum_tree.h"
#include "../tree/tree.h"
#include "vector_ops.h"

namespace bcart {

struct Bitsets {
  int words;  // of a bitset, with its padding
  const int32_t* first_bin;  // [column + 1]: where each column's bins start in `at_most`
  const uint64_t* at_most;   // [bin][words]: the rows whose code is this bin's or less
  const uint64_t* nonzero;   // [statistic][words]: the rows that add to it; the first is all rows
  const bool* is_indicator;  // [statistic]: whether it is always 0 or 1, so that a count sums it
  const int64_t* by_statistic;  // [statistic][row]
  int n_masked_sums;            // the statistics that are not indicators
};

// `kWords` fixes the bitsets' length at compile time. At 0 it is free, and so is the way of summing.
template <class Ops, int kWords>
class BitsetPass {
 public:
  // For each leaf, `leaves` has room for a bitset and `counts` for a number.
  BitsetPass(const PackedRows& table, const Bitsets& bitsets, uint64_t* leaves, int32_t* counts)
      : table_(table), bitsets_(bitsets), leaves_(leaves), counts_(counts),
        used_words_(std::min<int>(bitsets.words, (table.n_rows + 511) / 512 * 8)) {}

  // A subtree's rows wait in the bitset of its first leaf until it is divided.
  Span Descend(const Tree& tree, uint32_t node) const {
    // A short bitset stays in registers. A long one is narrowed where it will wait.
    uint64_t own[kWords ? kWords : 1];
    uint64_t* rows = kWords ? own : Leaf(tree.Descend<Ops>(node, [](int, bool) {}).first);
    std::copy_n(bitsets_.nonzero, Words(), rows);
    const Span span = tree.Descend<Ops>(node, [&](int slot, bool left) {
      Narrow(tree.RuleAt(slot), left, [&](int word, uint64_t kept) { rows[word] &= kept; });
    });
    if (kWords) std::copy_n(rows, Words(), Leaf(span.first));
    counts_[span.first] = Count(rows, rows);
    return span;
  }

  // Finds the rows of each leaf under `node`, unless one would have too few. It skips subtrees whose
  // leaves' sums are all `known`.
  bool Divide(const Tree& tree, uint32_t node, Span whole, uint32_t known) const {
    return tree.EachSplitUnder<Ops>(node, whole, [&](Span span, int slot) {
      if (known && !(~known & ((2u << span.last) - (1u << span.first)))) return true;
      uint64_t* __restrict left = Leaf(span.first);
      uint64_t* __restrict right = Leaf(slot + 1);
      Narrow(tree.RuleAt(slot), true,
             [&](int word, uint64_t kept) { right[word] = left[word] & ~kept, left[word] &= kept; });
      const int32_t n_left = Count(left, left), n_right = counts_[span.first] - n_left;
      counts_[span.first] = n_left;
      counts_[slot + 1] = n_right;
      return !table_.Starves(span, slot, n_left, n_right);
    });
  }

  int32_t CountRows(int leaf) const { return counts_[leaf]; }

  template <int kStatistics>
  void SumLeaf(const Sums& sums, int leaf) const {
    const uint64_t* rows = Leaf(leaf);
    if (!kWords && bitsets_.n_masked_sums > Ops::kMostMaskedSums) {
      return AddRows(table_, [&](auto add) {
        for (int word = 0; word < Words(); ++word)
          for (uint64_t bits = rows[word]; bits; bits &= bits - 1) add(64 * word + __builtin_ctzll(bits));
      }, sums, leaf);
    }
    for (int statistic = 0; statistic < (kStatistics ? kStatistics : table_.n_statistics); ++statistic) {
      int64_t& sum = sums.At(statistic, leaf);
      if (!bitsets_.is_indicator[statistic])
        sum = MaskedSum(rows, bitsets_.by_statistic + statistic * table_.stride);
      else
        sum = statistic ? Count(rows, bitsets_.nonzero + statistic * Stride()) : counts_[leaf];
    }
  }

 private:
  int Words() const { return kWords ? kWords : used_words_; }
  int Stride() const { return kWords ? kWords : bitsets_.words; }
  uint64_t* Leaf(int leaf) const { return leaves_ + leaf * Words(); }

  int32_t Count(const uint64_t* rows, const uint64_t* among) const {
    return kWords ? Portable::CountCommon(rows, among, kWords) : Ops::CountCommon(rows, among, Words());
  }

  // Rows are in the order of their outcomes, so a leaf leaves many words of a long bitset empty.
  int64_t MaskedSum(const uint64_t* rows, const int64_t* values) const {
    if (kWords) return Ops::MaskedSum(rows, kWords, values, [](int word) { return word; });
    int32_t held[kMostWords + 1], n_held = 0;
    for (int word = 0; word < Words(); ++word) held[n_held] = word, n_held += rows[word] != 0;
    return Ops::MaskedSum(rows, n_held, values, [&](int index) { return held[index]; });
  }

  template <class Step>
  void EachWord(Step step) const {
    const int words = Words();
#pragma GCC ivdep
    for (int word = 0; word < words; ++word) step(word);
  }

  // Calls `keep(word, rows)` with the rows that a rule sends to one side.
  template <class Keep>
  void Narrow(const Rule& rule, bool left, Keep keep) const {
    const int32_t first = bitsets_.first_bin[rule.column];
    const int n_bins = bitsets_.first_bin[rule.column + 1] - first;
    const uint64_t* at_most = bitsets_.at_most + int64_t{first} * Stride();
    const uint64_t* present = at_most + (n_bins - 1) * Stride();
    const uint64_t missing = -uint64_t{rule.missing_left}, flip = -uint64_t{!left};
    if (!rule.subset) {
      const uint64_t* below = at_most + int64_t{rule.cut} * Stride();
      if (missing) return EachWord([&](int word) { keep(word, (below[word] | ~present[word]) ^ flip); });
      return EachWord([&](int word) { keep(word, below[word] ^ flip); });
    }
    // A subset is the XOR of the cumulative sets at which it switches on or off. Missing values are
    // its last level, so it starts from all rows if it holds them.
    uint64_t chosen[kWords ? kWords : kMostWords];
    std::fill_n(chosen, Words(), missing ^ flip);
    for (int first = 0; first < n_bins; first += 32) {
      const int last = std::min(31, n_bins - 1 - first);
      const uint32_t levels = rule.subset[first / 32] & ~0u >> (31 - last);
      const uint32_t beyond = first + 32 < n_bins ? rule.HoldsLevel(first + 32) : rule.missing_left;
      uint32_t switches = levels ^ (levels >> 1 | beyond << last);
      for (; switches; switches &= switches - 1) {
        const uint64_t* below = at_most + (first + __builtin_ctz(switches)) * Stride();
        EachWord([&](int word) { chosen[word] ^= below[word]; });
      }
    }
    EachWord([&](int word) { keep(word, chosen[word]); });
  }

  static constexpr int kMostWords = 128;  // for the most rows of bitsets_suit in _native/kernel.py

  const PackedRows& table_;
  const Bitsets& bitsets_;
  uint64_t* leaves_;
  int32_t* counts_;
  const int used_words_;  // in whole vectors
};

}  // namespace bcart
