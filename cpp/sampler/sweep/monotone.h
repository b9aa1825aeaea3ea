// Whether a tree keeps the directions of its columns. _native/monotone.py defines the answer.
#pragma once

#include "rules.h"

namespace bcart {

// It needs no memory but its stack, so a thread of a GPU can run it. `Value` gives a leaf's value.
template <class Value>
class Monotone {
 public:
  BCART_ALSO_ON_GPU Monotone(const RuleSpace& space, const int32_t* directions, const Draft& tree, Value value)
      : space_(space), directions_(directions), tree_(tree), value_(value) {}

  // Of the pairs that have a leaf in `changed`. The others are taken to be in order.
  __attribute__((noinline)) BCART_ALSO_ON_GPU bool Holds(Span changed) {
    Split above[kMostWaiting];
    int depth = 0;
    for (int leaf = changed.first; leaf <= changed.last; ++leaf) {
      while (depth && above[depth - 1].last < leaf) --depth;
      for (Subtree node = depth ? above[--depth] : Whole(); node.first < node.last; ++depth) {
        const Split& split = above[depth] = tree_.TopOf(node);
        path_[depth] = 2 * split.slot + (leaf > split.slot);
        node = split.Side(leaf > split.slot);
      }
      for (int level = 0; level < depth; ++level) {
        const int column = ColumnOf(path_[level]), is_right = path_[level] & 1;
        // A pair of changed leaves is met from its left one.
        if (!directions_[column] || (is_right && above[level].first >= changed.first)) continue;
        const int sign = is_right ? -directions_[column] : directions_[column];
        if (!StaysBelow(leaf, depth, above[level].Side(!is_right), column, sign)) return false;
      }
    }
    return true;
  }

 private:
  using Branch = uint16_t;  // twice a slot, and one more for its right side

  BCART_ALSO_ON_GPU Subtree Whole() const { return {{0, tree_.Splits()}, 1}; }
  BCART_ALSO_ON_GPU int ColumnOf(Branch branch) const { return tree_.RuleAt(branch / 2).Column(); }

  // Times `sign`, whether a row of `leaf` never gets less where a change in `column` takes it into `others`.
  BCART_ALSO_ON_GPU bool StaysBelow(int leaf, int depth, Subtree others, int column, int sign) {
    struct Waiting {
      Subtree node;
      Branch branch, length;
    } waiting[kMostWaiting];
    const double own = sign * value_(leaf);
    waiting[0] = {others, path_[depth - 1], Branch(depth)};
    for (int n_waiting = 1; n_waiting;) {
      const auto [node, branch, length] = waiting[--n_waiting];
      int lower = node.first;
      while (lower <= node.last && sign * value_(lower) >= own) ++lower;
      if (lower > node.last) continue;
      path_[length - 1] = branch;
      if (length > depth && ColumnOf(branch) != column && !Meet(path_, length, ColumnOf(branch), true)) continue;
      if (node.first == node.last) {
        if (HasValues(leaf, column) && HasValues(lower, column)) return false;
        continue;
      }
      const Split split = tree_.TopOf(node);
      for (int side = 0; side < 2; ++side)
        waiting[n_waiting++] = {split.Side(side), Branch(2 * split.slot + side), Branch(length + 1)};
    }
    return true;
  }

  // Whether some value of a column takes all of the branches.
  BCART_ALSO_ON_GPU bool Meet(const Branch* branches, int count, int column, bool may_be_missing) const {
    int low = 0, high = space_.n_bins[column] - 1;
    bool missing = may_be_missing && space_.has_missing[column];
    for (int word = 0; word < (space_.categorical[column] ? tree_.words : 1); ++word) {
      uint32_t levels = space_.categorical[column] ? space_.level_masks[column * tree_.words + word] : 0;
      for (int index = 0; index < count; ++index) {
        const Slot rule = tree_.RuleAt(branches[index] / 2);
        const int right = branches[index] & 1;
        if (rule.Column() != column) continue;
        if (levels) levels &= rule.subset[word] ^ -uint32_t(right);
        if (right ? rule.Cut() >= low : rule.Cut() < high) (right ? low : high) = rule.Cut() + right;
        missing &= rule.MissingLeft() != right;
      }
      if (levels) return true;
    }
    return !space_.categorical[column] && (low <= high || missing);
  }

  // Whether more than the missing values of a column reach a leaf.
  BCART_ALSO_ON_GPU bool HasValues(int leaf, int column) const {
    if (!space_.has_missing[column]) return true;
    Branch path[kMostWaiting];
    int depth = 0;
    for (Subtree node = Whole(); node.first < node.last;) {
      const Split split = tree_.TopOf(node);
      path[depth++] = 2 * split.slot + (leaf > split.slot);
      node = split.Side(leaf > split.slot);
    }
    return Meet(path, depth, column, false);
  }

  const RuleSpace space_;
  const int32_t* directions_;
  const Draft tree_;
  const Value value_;
  Branch path_[2 * kMostWaiting];  // to one leaf, and then on into the subtree that it faces
};

}  // namespace bcart
