// The row pass on the bitsets of a short table, whose length is compiled in. A step's cost there
// is in finding its way about the tree, so this pass does without a walk under the changed node.
#pragma once

#include <cstdint>
#include <vector>

#include "bitset_pass.h"

namespace bcart {

template <class Ops, int kWords>
class ShortPass {
 public:
  ShortPass(const PackedRows& table, const Bitsets& bitsets) : table_(table), bitsets_(bitsets) {
    thread_local std::vector<Rows> room(kMostLeaves);
    leaves_ = room.data();
  }

  // As `RowPass::Sum`.
  Span Sum(const Tree tree, uint32_t node, const Sums old, int old_leaves, const Sums sums) const {
    Rows rows = Set(bitsets_.nonzero), *const leaves = leaves_;
    const Span span = tree.Descend<Ops>(node, [&](int slot, uint64_t left) {
      const Rows side = LeftOf(tree, slot);
      for (int at = 0; at < kBlocks; ++at) rows.blocks[at] &= side.blocks[at] ^ (left - 1);
    });
    // A row is in the first leaf for which it goes left at every split that has the leaf on its left.
    // Those are the split just past the leaf, the next one that is higher than that, and so on.
    leaves[span.last] = rows;
    for (int slot = span.last - 1; slot >= span.first; --slot) {
      const Rows side = LeftOf(tree, slot), &above = leaves[tree.NextHigher<Ops>(slot)];
      for (int at = 0; at < kBlocks; ++at) leaves[slot].blocks[at] = side.blocks[at] & above.blocks[at];
    }
    int32_t counts[kMostLeaves], largest = 0;  // its count, and then its number
    for (int leaf = span.first, fewest = table_.min_rows; leaf <= span.last; ++leaf) {
      for (int at = 0; at < kBlocks; ++at) rows.blocks[at] ^= leaves[leaf].blocks[at] &= rows.blocks[at];
      counts[leaf] = Portable::CountCommon(leaves[leaf].Words(), leaves[leaf].Words(), kWords);
      if (counts[leaf] < fewest) return kNoLeaves;
      largest = std::max(largest, counts[leaf] * kMostLeaves + leaf);
    }
    // The largest leaf has whatever the others leave of the node's old total.
    largest %= unsigned{kMostLeaves};
    const int old_last = span.last + old_leaves - tree.n_leaves;
    int statistic = bitsets_.is_indicator[0];  // if a leaf's weight is its count
    for (int leaf = span.first; statistic && leaf <= span.last; ++leaf) sums.At(0, leaf) = OneAtATime(counts[leaf]);
    for (; statistic < table_.n_statistics; ++statistic) {
      int64_t rest = 0;
      for (int leaf = span.first; leaf <= old_last; ++leaf) rest += OneAtATime(old.At(statistic, leaf));
      for (int other = span.first; other < span.last; ++other) {
        const int leaf = other + (other >= largest);
        rest -= sums.At(statistic, leaf) = SumOver(leaves[leaf].Words(), statistic);
      }
      sums.At(statistic, largest) = rest;
    }
    return IfHeavyEnough(table_, span, sums);
  }

 private:
  static constexpr int kBlock = kWords % 4 ? 2 : 4, kBlocks = kWords / kBlock;  // words, and blocks of them
  static constexpr int kStride = (kWords + 3) / 4 * 4;
  typedef uint64_t Block __attribute__((vector_size(8 * kBlock), aligned(8), may_alias));

  struct __attribute__((may_alias)) Rows {
    Block blocks[kBlocks];

    const uint64_t* Words() const { return reinterpret_cast<const uint64_t*>(blocks); }
  };

  static const Rows& Set(const uint64_t* words) { return *reinterpret_cast<const Rows*>(words); }

  // Keeps a loop of a few turns from being vectorised, which costs more than it saves.
  static int64_t OneAtATime(int64_t value) {
    __asm__("" : "+r"(value));
    return value;
  }

  int64_t SumOver(const uint64_t* rows, int statistic) const {
    if (bitsets_.is_indicator[statistic])
      return Portable::CountCommon(rows, bitsets_.nonzero + statistic * kStride, kWords);
    const int64_t* values = bitsets_.by_statistic + statistic * 64 * kWords;
    const auto at = [=](int word) { return MaskedWord{rows + word, values + 64 * word}; };
    if (kWords == 2) return Ops::MaskedSum(kWords, at);
    int held[kWords], n_held = 0;  // Like rows stand together, so many words are empty.
    for (int word = 0; word < kWords; ++word) held[n_held] = word, n_held += rows[word] != 0;
    return Ops::MaskedSum(n_held, [&](int index) { return at(held[index]); });
  }

  Rows LeftOf(const Tree& tree, int slot) const {
    const uint32_t test = tree.tests[slot], column = test >> kColumnShift;
    const uint64_t* at_most = bitsets_.at_most + int64_t{bitsets_.first_bin[column]} * kStride;
    if (__builtin_expect(!((test >> kMissingBit & 1) | tree.categorical[column]), true))
      return Set(at_most + (test & 0xFFFF) * kStride);
    const Rule rule = tree.RuleAt(slot);
    Rows side;
    for (Block& block : side.blocks) block = Block{} - uint64_t{rule.missing_left};
    bitsets_.EachSwitch(rule, [&](int bin) {
      for (int at = 0; at < kBlocks; ++at) side.blocks[at] ^= Set(at_most + bin * kStride).blocks[at];
    });
    return side;
  }

  const PackedRows table_;
  const Bitsets bitsets_;
  Rows* leaves_;
};

}  // namespace bcart
