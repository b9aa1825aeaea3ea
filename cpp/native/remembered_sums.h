// On a long table, chains with small trees meet the same leaves again and again. A thread keeps the
// sums of recent leaves, by a hash of the conditions on their paths.
#pragma once

#include <memory>
#include <vector>

#include "instruction_sets.h"
#include "row_pass.h"
#include "../sampler/sweep/streams.h"

namespace bcart {

inline bool IsWorthRemembering(const PackedRows& table) { return table.n_rows > 1024 && table.n_statistics < 8; }

template <class Ops>
class RememberedSums : public RowPass {
 public:
  // No two tables have the same `digest`, and no two conditions the same hash, but by a 64-bit chance.
  RememberedSums(std::unique_ptr<RowPass> pass, uint64_t digest)
      : pass_(std::move(pass)), digest_(digest), stride_(pass_->table.n_statistics < 4 ? 4 : 8) {
    thread_local std::vector<int64_t> memory(kWords);
    table = pass_->table, memory_ = memory.data();
  }

  Span Sum(int64_t chain, const Tree& tree, uint32_t node, const Sums& old, int old_leaves, const Sums& sums,
           uint32_t) override {
    pass_->groupings = groupings, undivided_ = 0;
    if (tree.n_leaves > kMostRemembered) return pass_->Sum(chain, tree, node, old, old_leaves, sums, 0);
    Span span;
    uint32_t known;
    RunWith(Ops{}, [&] { span = HashLeaves(tree, node), known = Recall(span, sums); });
    if (__builtin_popcount(known) > span.last - span.first) return undivided_ = node, span;
    if (pass_->Sum(chain, tree, node, old, old_leaves, sums, known).last < 0) {
      std::fill_n(sums.values, known ? table.n_statistics * sums.padding : 0, 0);
      return kNoLeaves;
    }
    for (int leaf = span.first; leaf <= span.last; ++leaf) {
      int64_t* entry = Entry(leaf);
      *entry = keys_[leaf];
      for (int statistic = 0; statistic < table.n_statistics; ++statistic)
        entry[1 + statistic] = sums.At(statistic, leaf);
    }
    return span;
  }

  Span Divide(int64_t chain, const Tree& tree, uint32_t node, int old_leaves) override {
    pass_->groupings = groupings, undivided_ = 0;
    return pass_->Divide(chain, tree, node, old_leaves);
  }

  void Commit(int64_t chain, const Tree& tree, Span span, int old_leaves) override {
    if (undivided_) Divide(chain, tree, undivided_, old_leaves);
    pass_->Commit(chain, tree, span, old_leaves);
  }

 private:
  static constexpr int kMostRemembered = 32;  // leaves in a tree
  static constexpr int kWords = 1 << 19;

  // The hash of going left. That of going right is a multiple: by twice an odd number, so that
  // neither it nor its difference from the first loses more than a bit.
  static constexpr uint64_t kToRight = 0xD1342543DE82EF96;
  static uint64_t Condition(const Tree& tree, int slot) {
    uint64_t key = Fold(tree.tests[slot], 0);
    for (int word = 0; word < tree.subset_words; ++word)
      if (const uint32_t levels = tree.subsets[slot * tree.subset_words + word])
        key = Fold(key, uint64_t(word) << 32 | levels);
    return key;
  }

  // A key is a sum, since the order of the conditions does not matter.
  Span HashLeaves(const Tree& tree, uint32_t node) {
    uint64_t path = digest_;
    const Span whole =
        tree.Descend<Ops>(node, [&](int slot, bool left) { path += Condition(tree, slot) * (left ? 1 : kToRight); });
    keys_[whole.first] = path;
    tree.EachSplitUnder<Ops>(node, whole, [&](Span span, int slot) {
      const uint64_t left = Condition(tree, slot);
      keys_[slot + 1] = keys_[span.first] + left * kToRight;
      keys_[span.first] += left;
      return true;
    });
    return whole;
  }

  // Writes the sums of the leaves that it knows, and flags them.
  uint32_t Recall(Span span, const Sums& sums) const {
    uint32_t known = 0;
    for (int leaf = span.first; leaf <= span.last; ++leaf) {
      const int64_t* entry = Entry(leaf);
      const bool is_known = uint64_t(*entry) == keys_[leaf];
      known |= uint32_t{is_known} << leaf;
      for (int statistic = 0; statistic < table.n_statistics; ++statistic)
        sums.At(statistic, leaf) = entry[1 + statistic] * is_known;
    }
    return known;
  }

  int64_t* Entry(int leaf) const { return memory_ + (keys_[leaf] * stride_ & (kWords - 1)); }

  const std::unique_ptr<RowPass> pass_;
  const uint64_t digest_, stride_;
  int64_t* memory_;
  uint64_t keys_[kMostRemembered];
  uint32_t undivided_ = 0;  // the node of the last tree, if it was summed without a look at its rows
};

}  // namespace bcart
