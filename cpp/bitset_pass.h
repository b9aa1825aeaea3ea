// The row pass for small tables: a set of rows is a bitset, and a split is an AND.
#pragma once

#include <algorithm>
#include <cstdint>

#include "sum_tree.h"
#include "tree.h"
#include "vector_ops.h"

namespace bcart {

struct Bitsets {
  int words;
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
  BitsetPass(const Rows& table, const Bitsets& bitsets, uint64_t* leaves, int32_t* counts)
      : table_(table), bitsets_(bitsets), leaves_(leaves), counts_(counts) {}

  // A subtree's rows wait in the bitset of its first leaf until it is divided.
  Span Descend(const Tree& tree, uint32_t node) const {
    uint64_t rows[kWords ? kWords : kMostWords];
    std::copy_n(bitsets_.nonzero, Words(), rows);
    const Span span =
        tree.Descend<Ops>(node, [&](int slot, bool left) { Narrow(tree.RuleAt(slot), left, rows); });
    std::copy_n(rows, Words(), Leaf(span.first));
    counts_[span.first] = Count(rows, rows);
    return span;
  }

  // Finds the rows of each leaf under `node`, unless one would have too few.
  bool Divide(const Tree& tree, uint32_t node, Span whole) const {
    struct Waiting {
      uint32_t position;
      Span span;
    } waiting[kMostWaiting];
    waiting[0] = {node, whole};
    for (int n_waiting = whole.first < whole.last; n_waiting;) {
      const auto [position, span] = waiting[--n_waiting];
      const int slot = tree.SlotOf<Ops>(position, span);
      uint64_t left[kWords ? kWords : kMostWords];
      uint64_t* __restrict both = Leaf(span.first);
      uint64_t* __restrict right = Leaf(slot + 1);
      std::copy_n(both, Words(), left);
      Narrow(tree.RuleAt(slot), true, left);
      for (int word = 0; word < Words(); ++word) right[word] = both[word] ^ left[word];
      std::copy_n(left, Words(), both);
      const int32_t n_left = Count(left, left), n_right = counts_[span.first] - n_left;
      if (table_.Starves(span, slot, n_left, n_right)) return false;
      counts_[span.first] = n_left;
      counts_[slot + 1] = n_right;
      waiting[n_waiting] = {2 * position + 1, {slot + 1, span.last}};
      n_waiting += slot + 1 < span.last;
      waiting[n_waiting] = {2 * position, {span.first, slot}};
      n_waiting += span.first < slot;
    }
    return true;
  }

  int32_t CountRows(int leaf) const { return counts_[leaf]; }

  void SumLeaf(const Sums& sums, int leaf) const {
    const uint64_t* rows = Leaf(leaf);
    if (!kWords && bitsets_.n_masked_sums > Ops::kMostMaskedSums) {
      return AddRows(table_, [&](auto add) {
        for (int word = 0; word < Words(); ++word)
          for (uint64_t bits = rows[word]; bits; bits &= bits - 1) add(64 * word + __builtin_ctzll(bits));
      }, sums, leaf);
    }
    for (int statistic = 0; statistic < table_.n_statistics; ++statistic) {
      int64_t& sum = sums.At(statistic, leaf);
      if (!bitsets_.is_indicator[statistic])
        sum = Ops::MaskedSum(rows, Words(), bitsets_.by_statistic + statistic * table_.stride);
      else
        sum = statistic ? Count(rows, bitsets_.nonzero + statistic * Words()) : counts_[leaf];
    }
  }

 private:
  int Words() const { return kWords ? kWords : bitsets_.words; }
  uint64_t* Leaf(int leaf) const { return leaves_ + leaf * Words(); }

  int32_t Count(const uint64_t* rows, const uint64_t* among) const {
    int32_t count = 0;
    for (int word = 0; word < Words(); ++word) count += __builtin_popcountll(rows[word] & among[word]);
    return count;
  }

  // Keeps the rows that go to one side.
  void Narrow(const Rule& rule, bool left, uint64_t* __restrict rows) const {
    const int32_t first = bitsets_.first_bin[rule.column];
    const int n_bins = bitsets_.first_bin[rule.column + 1] - first;
    const uint64_t* at_most = bitsets_.at_most + int64_t{first} * Words();
    const uint64_t* present = at_most + (n_bins - 1) * Words();
    const uint64_t missing = -uint64_t{rule.missing_left}, flip = -uint64_t{!left};
    if (!rule.subset) {
      const uint64_t* below = at_most + int64_t{rule.cut} * Words();
      for (int word = 0; word < Words(); ++word)
        rows[word] &= (below[word] | (~present[word] & missing)) ^ flip;
      return;
    }
    // A subset is the XOR of the cumulative sets at which it switches on or off.
    uint64_t chosen[kWords ? kWords : kMostWords];
    for (int word = 0; word < Words(); ++word) chosen[word] = ~present[word] & missing;
    for (int level = 0; level < n_bins; ++level, at_most += Words()) {
      const bool next = level + 1 < n_bins && rule.HoldsLevel(level + 1);
      const uint64_t switches = -uint64_t{rule.HoldsLevel(level) != next};
      for (int word = 0; word < Words(); ++word) chosen[word] ^= at_most[word] & switches;
    }
    for (int word = 0; word < Words(); ++word) rows[word] &= chosen[word] ^ flip;
  }

  static constexpr int kMostWords = 128;  // for the most rows of bitsets_suit in _rows/kernel.py

  const Rows& table_;
  const Bitsets& bitsets_;
  uint64_t* leaves_;
  int32_t* counts_;
};

}  // namespace bcart
