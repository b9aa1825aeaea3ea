// The rows of the nodes along a walk down a tree, and the rules that divide them alike.
#pragma once

#include <vector>

#include "../sweep/metropolis.h"
#include "choices.h"

namespace bcart {

class RowSets {
 public:
  RowSets(const Sweep& sweep, const PackedRows& table)
      : space_(sweep.space), table_(table), n_columns_(sweep.n_columns), words_((table.n_rows + 63) / 64),
        depth_matters_(sweep.by_split_depth[0] != sweep.by_split_depth[Redrawing::kMostDepth - 1]),
        rows_(kPlaces * words_) {
    for (int column = 0; column < n_columns_; ++column) {
      const int n_bins = space_.n_bins[column];
      firsts_.push_back(by_bin_.size());
      by_bin_.resize(by_bin_.size() + (n_bins + 1) * words_);
      uint64_t* own = &by_bin_[firsts_.back()];
      for (int row = 0; row < table.n_rows; ++row)
        own[std::min(Code(column, row), n_bins) * words_ + row / 64] |= uint64_t{1} << row % 64;
      for (int at = words_; at < n_bins * words_ && !space_.categorical[column]; ++at) own[at] |= own[at - words_];
    }
    for (int row = 0; row < table.n_rows; ++row) RowsOf(1)[row / 64] |= uint64_t{1} << row % 64;
    Hash(1);
  }

  // A hash of a node's rows, and of its depth where the prior minds that.
  uint64_t KeyOf(uint32_t node) const { return keys_[Place(node)]; }

  // Finds the children's rows, unless the table has no such rule or a child would be empty.
  bool Divide(uint32_t node, const Slot& rule) {
    if (!node || node >> Redrawing::kMostDepth || !IsRule(rule)) return false;
    const int column = rule.Column(), n_bins = space_.n_bins[column];
    uint64_t *right = RowsOf(2 * node + 1), *left = RowsOf(2 * node), *rows = RowsOf(node);
    const auto send_left = [&](int bin) {
      const uint64_t* sent = &by_bin_[firsts_[column] + bin * words_];
      for (int word = 0; word < words_; ++word) right[word] &= ~sent[word];
    };
    std::copy_n(rows, words_, right);
    if (!space_.categorical[column]) send_left(rule.Cut());
    if (rule.MissingLeft()) send_left(n_bins);
    for (int word = 0; word < rule.words; ++word)
      for (uint32_t levels = rule.subset[word]; levels; levels &= levels - 1)
        send_left(32 * word + __builtin_ctz(levels));
    for (int word = 0; word < words_; ++word) left[word] = rows[word] ^ right[word];
    return Hash(2 * node) && Hash(2 * node + 1);
  }

  // Adds a node's statistics to `totals`, and returns its count of rows.
  int Sum(uint32_t node, int64_t* totals) {
    int count = 0;
    EachRow(node, [&](int row) {
      for (int at = 0; at < table_.n_statistics; ++at) totals[at] += table_.statistics[row * table_.n_statistics + at];
      ++count;
    });
    return count;
  }

  // After `Divide`: writes the choice of every rule that divides the node as this one did, over zeros.
  void Widen(uint32_t node, const Slot& rule, uint32_t* memory) {
    const int column = rule.Column(), n_bins = space_.n_bins[column], words = rule.words;
    const bool is_subset = space_.categorical[column];
    uint32_t *subset = memory + Choice::kWords, *absent = subset + words;
    // Every subset holds the first level.
    if (is_subset) std::copy_n(space_.level_masks + column * words, words, absent), absent[0] &= ~1u;
    int lowest = 0, end = is_subset ? 1 : n_bins;
    bool either_side = is_subset || space_.has_missing[column];
    for (const int side : {0, 1})
      EachRow(2 * node + side, [&](int row) {
        const int bin = std::min(Code(column, row), n_bins);
        if (is_subset) absent[bin >> 5] &= ~(1u << (bin & 31));
        else if (bin == n_bins) either_side = false;
        else if (side) end = std::min(end, bin);
        else lowest = std::max(lowest, bin);
      });
    for (int word = 0; word < words; ++word) subset[word] = rule.subset[word] & ~absent[word];
    const uint32_t test = column << kColumnShift | (rule.MissingLeft() && !either_side) * Choice::kSide | lowest;
    *reinterpret_cast<Choice*>(memory) = {0, 0, 0, test, uint32_t(end - lowest), either_side};
  }

 private:
  // A walk needs only the two latest nodes of each depth.
  static constexpr int kPlaces = 2 * (Redrawing::kMostDepth + 1);
  static int Place(uint32_t node) { return 2 * Depth(node) + (node & 1); }

  uint64_t* RowsOf(uint32_t node) { return &rows_[Place(node) * words_]; }
  int Code(int column, int row) const { return table_.codes[column * table_.stride + row]; }

  // Lists come from files too.
  bool IsRule(const Slot& rule) const {
    const int column = rule.Column();
    if (column >= n_columns_ || rule.Cut() >= space_.n_bins[column]) return false;
    for (int word = 0; word < rule.words; ++word)
      if (rule.subset[word] & ~space_.level_masks[column * rule.words + word]) return false;
    return rule.MissingLeft() <= space_.has_missing[column] && (!space_.categorical[column] || rule.subset[0] & 1);
  }

  // Returns whether the node has any rows.
  bool Hash(uint32_t node) {
    uint64_t key = depth_matters_ ? Depth(node) : 0, any = 0;
    const uint64_t* rows = RowsOf(node);
    for (int word = 0; word < words_; ++word) key += Fold(rows[word], word), any |= rows[word];
    keys_[Place(node)] = Mix(key);
    return any;
  }

  template <class Visit>
  void EachRow(uint32_t node, Visit visit) {
    const uint64_t* rows = RowsOf(node);
    for (int word = 0; word < words_; ++word)
      for (uint64_t bits = rows[word]; bits; bits &= bits - 1) visit(64 * word + __builtin_ctzll(bits));
  }

  const RuleSpace& space_;
  const PackedRows& table_;
  const int n_columns_, words_;
  const bool depth_matters_;
  std::vector<uint64_t> by_bin_;  // a column's rows up to each cut or in each level, and then its missing ones
  std::vector<size_t> firsts_;
  std::vector<uint64_t> rows_;
  uint64_t keys_[kPlaces] = {};
};

}  // namespace bcart
