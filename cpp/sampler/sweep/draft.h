// A tree that can be edited, and the questions that the moves ask of it.
#pragma once

#include "../../native/arrays.h"
#include "../../tree/tree.h"

#if defined(__SSE2__) && !defined(__CUDACC__)
#define BCART_HAS_SSE2
#include <emmintrin.h>
#endif

namespace bcart {

#ifdef BCART_HAS_SSE2
// A bit for each of `kSlotsAtOnce` positions that is greater than `position`.
inline uint32_t SlotsPast(const uint32_t* positions, uint32_t position) {
  const auto four = [&](int index) {
    return _mm_cmpgt_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(positions) + index),
                           _mm_set1_epi32(position));
  };
  return _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(four(0), four(1)), _mm_packs_epi32(four(2), four(3))));
}
#endif

// One rule's words, wherever they are stored.
struct Slot {
  uint32_t* test;
  uint32_t* subset;
  int words;

  BCART_ALSO_ON_GPU int Column() const { return *test >> kColumnShift; }
  BCART_ALSO_ON_GPU int Cut() const { return *test & 0xFFFF; }
  BCART_ALSO_ON_GPU int MissingLeft() const { return *test >> kMissingBit & 1; }

  BCART_ALSO_ON_GPU bool Equals(const Slot& other) const {
    bool same = *test == *other.test;
    for (int word = 0; word < words; ++word) same &= subset[word] == other.subset[word];
    return same;
  }
  BCART_ALSO_ON_GPU void Take(const Slot& other) const {
    *test = *other.test;
    for (int word = 0; word < words; ++word) subset[word] = other.subset[word];
  }
  BCART_ALSO_ON_GPU void Clear(uint32_t new_test = 0) const {
    *test = new_test;
    for (int word = 0; word < words; ++word) subset[word] = 0;
  }
};

struct Subtree : Span {
  uint32_t root;
};

// A split, with all that is under it.
struct Split : Subtree {
  int slot;

  BCART_ALSO_ON_GPU Subtree Side(int right) const {
    return {{right ? slot + 1 : first, right ? last : slot}, 2 * root + right};
  }
};

// One tree's arrays, or the first of several that follow each other.
struct Draft {
  uint32_t *positions, *tests, *subsets;
  int32_t* leaf_count;
  int padding, words;

  static Draft From(Arrays& in) {
    const int padding = in.Peek().last_axis, words = in.Peek(2).last_axis;
    return {in.Next(), in.Next(), in.Next(), in.Next(), padding, words};
  }

  BCART_ALSO_ON_GPU Draft Nth(int64_t index) const {
    const int64_t slots = index * padding;
    return {positions + slots, tests + slots, subsets + slots * words, leaf_count + index, padding, words};
  }
  BCART_ALSO_ON_GPU Tree Fixed(const bool* categorical) const {
    return {positions, tests, subsets, words, padding, *leaf_count, categorical};
  }

  BCART_ALSO_ON_GPU int Splits() const { return *leaf_count - 1; }
  BCART_ALSO_ON_GPU Slot RuleAt(int slot) const { return {tests + slot, subsets + slot * words, words}; }

  // A leaf's parent is the deeper of the two splits beside it.
  BCART_ALSO_ON_GPU Subtree Leaf(int leaf) const {
    const uint32_t as_right = 2 * (leaf ? positions[leaf - 1] : 0) + 1, as_left = 2 * positions[leaf];
    return {{leaf, leaf}, as_right > as_left ? as_right : as_left};
  }

  // The slots on either side of a subtree hold its ancestors, whose positions are smaller.
  BCART_ALSO_ON_GPU Split SplitAt(int slot) const {
    Split split{{{slot, slot + 1}, positions[slot]}, slot};
#ifdef BCART_HAS_SSE2
    if (padding >= kSlotsAtOnce && Splits() < kSlotsAtOnce) {  // The loops' ends are hard to predict.
      const uint32_t outside = ~SlotsPast(positions, split.root);
      split.first = Depth((outside << 1 | 1) & ((2u << slot) - 1));
      split.last += __builtin_ctz(outside >> split.last);
      return split;
    }
#endif
    while (split.first && positions[split.first - 1] > split.root) --split.first;
    while (positions[split.last] > split.root) ++split.last;
    return split;
  }
  BCART_ALSO_ON_GPU Split ParentOf(const Subtree& child) const {
    return SplitAt(child.root & 1 ? child.first - 1 : child.last);
  }
  BCART_ALSO_ON_GPU Split TopOf(const Subtree& subtree) const {
    int slot = subtree.first;
    while (positions[slot] != subtree.root) ++slot;
    return {subtree, slot};
  }

  // Calls `visit(slot, is_twig)`. A twig, whose children are both leaves, is deeper than its neighbours.
  template <class Visit>
  BCART_ALSO_ON_GPU void EachSplit(Visit visit) const {
    const int n_splits = Splits();
    uint32_t before = 0, here = positions[0];
    for (int slot = 0; slot < n_splits; ++slot) {
      const uint32_t after = slot + 1 < padding ? positions[slot + 1] : 0;
      visit(slot, (here > before) & (here > after));
      before = here, here = after;
    }
  }

  // Makes room for one more split, whose rule is still to be written.
  BCART_ALSO_ON_GPU void Open(int slot, uint32_t position) const {
    for (int later = Splits(); later > slot; --later)
      positions[later] = positions[later - 1], RuleAt(later).Take(RuleAt(later - 1));
    positions[slot] = position, ++*leaf_count;
  }

  // Past their splits both trees hold zeros, so whole vectors can be copied.
  BCART_ALSO_ON_GPU void Take(const Draft& other) const {
    const int used = *leaf_count > *other.leaf_count ? *leaf_count : *other.leaf_count;
    const auto copy = [to = *this, from = other](int n_slots, int room) {
      Copy(to.positions, from.positions, n_slots, room);
      Copy(to.tests, from.tests, n_slots, room);
      Copy(to.subsets, from.subsets, n_slots * to.words, room * to.words);
    };
    *leaf_count = *other.leaf_count;
#ifndef __CUDA_ARCH__
    if (used <= kSlotsAtOnce && kSlotsAtOnce <= padding) return copy(kSlotsAtOnce, kSlotsAtOnce);
#endif
    copy(used < padding ? used : padding, padding);
  }

 private:
  BCART_ALSO_ON_GPU static void Copy(uint32_t* to, const uint32_t* from, int count, [[maybe_unused]] int room) {
    int done = 0;
#ifndef __CUDA_ARCH__
    for (; done < count && done + kSlotsAtOnce <= room; done += kSlotsAtOnce)
      __builtin_memcpy(to + done, from + done, kSlotsAtOnce * sizeof *to);
#endif
    for (; done < count; ++done) to[done] = from[done];
  }
};

// Writes a changed subtree into a copy of the old tree, from left to right.
struct Rewriter {
  const Draft &old, &tree;
  int next;

  BCART_ALSO_ON_GPU Slot Add(uint32_t position) {
    tree.positions[next] = position;
    return tree.RuleAt(next++);
  }
  BCART_ALSO_ON_GPU void Add(uint32_t position, int old_slot) { Add(position).Take(old.RuleAt(old_slot)); }

  BCART_ALSO_ON_GPU void Move(const Subtree& subtree, uint32_t root) {
    for (int slot = subtree.first; slot < subtree.last; ++slot) {
      const uint32_t position = old.positions[slot];
      Add(position + ((root - subtree.root) << (Depth(position) - Depth(subtree.root))), slot);
    }
  }

  // After a subtree that has gained or lost a leaf, the slots from `first` on follow it.
  BCART_ALSO_ON_GPU void Finish(int first) {
    for (int slot = first; slot < old.Splits(); ++slot) Add(old.positions[slot], slot);
    *tree.leaf_count = next + 1;
    if (next < tree.padding) Add(0).Clear();
  }
};

}  // namespace bcart
