// The row pass for small tables: a set of rows is a bitset, and a split is an AND.
#pragma once

#include <cstdint>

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
};

// `kWords` fixes the bitsets' length at compile time, unless it is 0.
template <class Ops, int kWords>
class BitsetPass {
 public:
  // `scratch` has room for one bitset for each leaf, and one more.
  BitsetPass(const Rows& table, const Bitsets& bitsets, uint64_t* scratch)
      : table_(table), bitsets_(bitsets), scratch_(scratch) {}

  // Sums the leaves under `node`, unless one has too few rows. Says which leaves those are.
  bool Sum(const Tree& tree, uint32_t node, const Sums& sums, Span& span) {
    uint64_t* rows = Leaf(tree.n_leaves);
    for (int word = 0; word < Words(); ++word) rows[word] = bitsets_.nonzero[word];
    span = tree.Descend(node, [&](int slot, bool left) { Narrow(tree.RuleAt(slot), left, rows); });
    for (int word = 0; word < Words(); ++word) Leaf(span.first)[word] = rows[word];
    if (!Divide(tree, span)) return false;
    for (int leaf = span.first; leaf <= span.last; ++leaf) SumLeaf(sums, leaf);
    return true;
  }

 private:
  int Words() const { return kWords ? kWords : bitsets_.words; }
  uint64_t* Leaf(int leaf) const { return scratch_ + leaf * Words(); }

  int64_t Count(const uint64_t* rows, const uint64_t* among) const {
    int64_t count = 0;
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

  // A subtree's rows wait in the bitset of its first leaf until it is divided.
  bool Divide(const Tree& tree, Span whole) const {
    Span waiting[34];
    int n_waiting = 0;
    waiting[0] = whole;
    n_waiting += whole.first < whole.last;
    while (n_waiting) {
      const Span span = waiting[--n_waiting];
      const int slot = tree.TopSlot(span);
      uint64_t* __restrict left = Leaf(span.first);
      uint64_t* __restrict right = Leaf(slot + 1);
      for (int word = 0; word < Words(); ++word) right[word] = left[word];
      Narrow(tree.RuleAt(slot), true, left);
      for (int word = 0; word < Words(); ++word) right[word] ^= left[word];
      if ((Count(left, left) < table_.min_rows * (slot + 1 - span.first)) |
          (Count(right, right) < table_.min_rows * (span.last - slot)))
        return false;
      waiting[n_waiting] = {slot + 1, span.last};
      n_waiting += slot + 1 < span.last;
      waiting[n_waiting] = {span.first, slot};
      n_waiting += span.first < slot;
    }
    return true;
  }

  void SumLeaf(const Sums& sums, int leaf) const {
    const uint64_t* rows = Leaf(leaf);
    if (table_.n_statistics > kMostMaskedStatistics && !bitsets_.is_indicator[1]) {
      return AddRows(table_, [&](auto add) {
        for (int word = 0; word < Words(); ++word)
          for (uint64_t bits = rows[word]; bits; bits &= bits - 1) add(64 * word + __builtin_ctzll(bits));
      }, sums, leaf);
    }
    for (int statistic = 0; statistic < table_.n_statistics; ++statistic) {
      const int64_t* values = bitsets_.by_statistic + statistic * table_.stride;
      sums.At(statistic, leaf) = bitsets_.is_indicator[statistic]
                                     ? Count(rows, bitsets_.nonzero + statistic * Words())
                                     : Ops::MaskedSum(rows, Words(), values);
    }
  }

  static constexpr int kMostWords = 64;  // as _MOST_BITSET_ROWS in _rows/kernel.py
  // Past this many statistics it is quicker to visit each row once and add them all.
  static constexpr int kMostMaskedStatistics = Ops::kMaskedAdds ? 4 : 2;

  const Rows& table_;
  const Bitsets& bitsets_;
  uint64_t* scratch_;
};

}  // namespace bcart
