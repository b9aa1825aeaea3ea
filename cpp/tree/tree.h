// One chain's tree as the kernel sees it: splits in left-to-right order, as in _tree/arrays.py.
#pragma once

#include <algorithm>
#include <cstdint>

#ifdef __CUDACC__
#define BCART_ALSO_ON_GPU __host__ __device__
#else
#define BCART_ALSO_ON_GPU
#endif

namespace bcart {

constexpr uint16_t kMissing = 65535;
constexpr int kMissingBit = 16, kColumnShift = 17;  // in a rule's test
constexpr int kMostLeaves = 1024;
constexpr int kSlotsAtOnce = 16;
constexpr int kMostWaiting = 34;  // subtrees, in a walk down a tree of the greatest depth

BCART_ALSO_ON_GPU inline int Depth(uint32_t position) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(position);
#else
  return 31 - __builtin_clz(position);
#endif
}

struct Rule {
  uint32_t column;
  uint32_t cut;
  bool missing_left;
  const uint32_t* subset;  // null on an ordered column

  BCART_ALSO_ON_GPU bool HoldsLevel(uint32_t level) const {
    return subset[level >> 5] >> (level & 31) & 1;
  }
  BCART_ALSO_ON_GPU bool GoesLeft(uint16_t code) const {
    return code == kMissing ? missing_left : subset ? HoldsLevel(code) : code <= cut;
  }
};

// The leaves from `first` to `last`, which have the splits from `first` to `last - 1` among them.
struct Span {
  int first, last;
};

constexpr Span kNoLeaves{0, -1};

struct Tree {
  const uint32_t* positions;
  const uint32_t* tests;
  const uint32_t* subsets;
  int subset_words;
  int padding;
  int n_leaves;
  const bool* categorical;

  BCART_ALSO_ON_GPU Rule RuleAt(int slot) const {
    const uint32_t test = tests[slot], column = test >> kColumnShift;
    return {column, test & 0xFFFF, (test >> kMissingBit & 1) != 0,
            categorical[column] ? subsets + slot * subset_words : nullptr};
  }

  // The slot of the split at `position`, which stands over the leaves of `span`.
  template <class Ops>
  int SlotOf(uint32_t position, Span span) const {
    int base = span.first & -kSlotsAtOnce;
    for (; base < span.last && base + kSlotsAtOnce <= padding; base += kSlotsAtOnce)
      if (const uint32_t found = Ops::Matches(positions + base, position))
        return base + __builtin_ctz(found);
    for (base = std::max(base, span.first); base < span.last - 1; ++base)
      if (positions[base] == position) return base;
    return span.last - 1;
  }

  // The first slot past this one that holds a higher split, or none: the last leaf under it.
  template <class Ops>
  int NextHigher(int slot) const {
    const uint32_t position = positions[slot];
    if (n_leaves <= kSlotsAtOnce && padding >= kSlotsAtOnce)
      return slot + __builtin_ctz(Ops::Below(positions, position) >> slot);
    while (positions[++slot] > position) continue;
    return slot;
  }

  // Walks from the root to `node`, calling `step(slot, goes_left)` at each split on the way.
  template <class Ops, class Step>
  Span Descend(uint32_t node, Step step) const {
    Span span{0, n_leaves - 1};
    for (int below = Depth(node) - 1; below >= 0 && span.first < span.last; --below) {
      const int slot = SlotOf<Ops>(node >> below >> 1, span);
      const int left = ~node >> below & 1;
      step(slot, left);
      span.first += (slot + 1 - span.first) & (left - 1);
      span.last += (slot - span.last) & -left;
    }
    return span;
  }

  // Calls `visit(span, slot)` for each split under `node`, parents first, for as long as it returns true.
  template <class Ops, class Visit>
  bool EachSplitUnder(uint32_t node, Span whole, Visit visit) const {
    struct Waiting {
      uint32_t position;
      Span span;
    } waiting[kMostWaiting];
    waiting[0] = {node, whole};
    for (int n_waiting = whole.first < whole.last; n_waiting;) {
      const auto [position, span] = waiting[--n_waiting];
      const int slot = SlotOf<Ops>(position, span);
      if (!visit(span, slot)) return false;
      waiting[n_waiting] = {2 * position + 1, {slot + 1, span.last}};
      n_waiting += slot + 1 < span.last;
      waiting[n_waiting] = {2 * position, {span.first, slot}};
      n_waiting += span.first < slot;
    }
    return true;
  }
};

// The training rows. Statistics are integers, and the first is the row's weight.
struct PackedRows {
  int64_t n_rows;
  int64_t stride;  // the padded row count
  int n_statistics;
  const uint16_t* codes;      // [column][stride]
  const int64_t* statistics;  // [row][statistic]
  const bool* categorical;    // [column]
  int64_t min_count;          // the least weight in a leaf
  int64_t min_rows;           // no fewer rows can weigh that much

  // Whether a split leaves either side too few rows for the leaves under it.
  bool Starves(Span span, int slot, int64_t n_left, int64_t n_right) const {
    return (n_left < min_rows * (slot + 1 - span.first)) | (n_right < min_rows * (span.last - slot));
  }
};

// One tree's sums, [statistic][leaf].
struct Sums {
  int64_t* values;
  int padding;

  BCART_ALSO_ON_GPU int64_t& At(int statistic, int leaf) const {
    return values[statistic * padding + leaf];
  }
};

}  // namespace bcart
