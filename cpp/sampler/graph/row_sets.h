// The rows of the nodes along a walk down a tree, and the rules that divide them alike.
#pragma once

#include <array>
#include <vector>

#include "../../native/instruction_sets.h"
#include "../sweep/metropolis.h"
#include "choices.h"

namespace bcart {

// Some of a table's rows.
struct Bits {
  static constexpr int kMostWords = 64;  // as in _sampler/adaptation/graph.py

  explicit Bits(int words = 0) : n_words(words) {}

  void TakeSide(const Bits& rows, const uint64_t* left, int side) {
    n_words = rows.n_words;
    for (int word = 0, end = n_words; word < end; ++word)
      words[word] = rows.words[word] & (left[word] ^ -uint64_t(side));
  }
  Bits Side(const uint64_t* left, int side) const {
    Bits found;
    found.TakeSide(*this, left, side);
    return found;
  }
  int CountCommon(const uint64_t* others) const {
    int count;
    Vectorised([&](auto ops) { count = decltype(ops)::CountCommon(words, others, n_words); });
    return count;
  }
  template <class Visit>
  void Each(Visit visit) const {
    for (int word = 0; word < n_words; ++word)
      for (uint64_t bits = words[word]; bits; bits &= bits - 1) visit(64 * word + __builtin_ctzll(bits));
  }
  int Nth(int index) const {
    int found = 0;
    Each([&](int row) { found = index-- ? found : row; });
    return found;
  }

  int n_words;
  uint64_t words[kMostWords];
};

class RowSets {
 public:
  RowSets(const Sweep& sweep, const PackedRows& table)
      : space_(sweep.space), table_(table), n_columns_(sweep.n_columns), words_((table.n_rows + 63) / 64),
        depth_matters_(sweep.by_split_depth[0] != sweep.by_split_depth[Redrawing::kMostDepth - 1]),
        rows_(kPlaces, Bits(words_)) {
    for (Bits& rows : rows_) std::fill_n(rows.words, words_, 0);
    for (int column = 0; column < n_columns_; ++column) {
      const int n_bins = space_.n_bins[column];
      firsts_.push_back(by_bin_.size());
      by_bin_.resize(by_bin_.size() + (n_bins + 1) * words_);
      uint64_t* own = &by_bin_[firsts_.back()];
      for (int row = 0; row < table.n_rows; ++row)
        own[std::min(Code(column, row), n_bins) * words_ + row / 64] |= uint64_t{1} << row % 64;
      for (int at = words_; at < n_bins * words_ && !space_.categorical[column]; ++at) own[at] |= own[at - words_];
    }
    for (int row = 0; row < table.n_rows; ++row) RowsOf(1).words[row / 64] |= uint64_t{1} << row % 64;
    keys_[Place(1)] = Hash(All(), 0);
  }

  int words() const { return words_; }
  const Bits& All() const { return rows_[Place(1)]; }

  // Of a node's rows, and of its depth where the prior minds that.
  uint64_t Hash(const Bits& rows, int depth) const {
    uint64_t key = depth_matters_ ? depth : 0;
    for (int word = 0; word < words_; ++word) key += Fold(rows.words[word], word);
    return Mix(key);
  }
  uint64_t KeyOf(uint32_t node) const { return keys_[Place(node)]; }

  // Writes the rows of the whole table that a rule sends left.
  void SendLeft(const Slot& rule, uint64_t* left) const {
    const int column = rule.Column();
    const auto send = [&](int bin) {
      const uint64_t* sent = &by_bin_[firsts_[column] + bin * words_];
      for (int word = 0; word < words_; ++word) left[word] |= sent[word];
    };
    std::fill_n(left, words_, 0);
    if (!space_.categorical[column]) send(rule.Cut());
    if (rule.MissingLeft()) send(space_.n_bins[column]);
    for (int word = 0; word < rule.words; ++word)
      for (uint32_t levels = rule.subset[word]; levels; levels &= levels - 1) send(32 * word + __builtin_ctz(levels));
  }

  // Finds the children's rows, unless the table has no such rule or a child would be empty.
  bool Divide(uint32_t node, const Slot& rule) {
    if (!node || node >> Redrawing::kMostDepth || !IsRule(rule)) return false;
    uint64_t *left = RowsOf(2 * node).words, *right = RowsOf(2 * node + 1).words, any_left = 0, any_right = 0;
    const uint64_t* rows = RowsOf(node).words;
    SendLeft(rule, left);
    for (int word = 0; word < words_; ++word)
      any_left |= left[word] &= rows[word], any_right |= right[word] = rows[word] ^ left[word];
    for (const uint32_t child : {2 * node, 2 * node + 1}) keys_[Place(child)] = Hash(RowsOf(child), Depth(child));
    return any_left && any_right;
  }

  // Adds a node's statistics to `totals`, and returns its count of rows.
  int Sum(uint32_t node, int64_t* totals) {
    int count = 0;
    RowsOf(node).Each([&](int row) {
      for (int at = 0; at < table_.n_statistics; ++at) totals[at] += table_.statistics[row * table_.n_statistics + at];
      ++count;
    });
    return count;
  }

  // After `Divide`: the rows of a node that another rule sends the other way.
  int CountDiffering(uint32_t node, const Slot& rule) {
    Bits left(words_);
    SendLeft(rule, left.words);
    for (int word = 0; word < words_; ++word) left.words[word] ^= RowsOf(2 * node).words[word];
    return left.CountCommon(RowsOf(node).words);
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
      RowsOf(2 * node + side).Each([&](int row) {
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

  Bits& RowsOf(uint32_t node) { return rows_[Place(node)]; }
  int Code(int column, int row) const { return table_.codes[column * table_.stride + row]; }

  // Lists come from files too.
  bool IsRule(const Slot& rule) const {
    const int column = rule.Column();
    if (column >= n_columns_ || rule.Cut() >= space_.n_bins[column]) return false;
    for (int word = 0; word < rule.words; ++word)
      if (rule.subset[word] & ~space_.level_masks[column * rule.words + word]) return false;
    return rule.MissingLeft() <= space_.has_missing[column] && (!space_.categorical[column] || rule.subset[0] & 1);
  }

  const RuleSpace& space_;
  const PackedRows& table_;
  const int n_columns_, words_;
  const bool depth_matters_;
  std::vector<uint64_t> by_bin_;  // a column's rows up to each cut or in each level, and then its missing ones
  std::vector<size_t> firsts_;
  std::vector<Bits> rows_;
  uint64_t keys_[kPlaces] = {};
};

}  // namespace bcart
