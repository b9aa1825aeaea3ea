// Whether a tree keeps the directions that the user gave its columns, as `_tree/regions.py` defines it.
#pragma once

#include "judge.h"

namespace bcart::short_tree {

struct LeafPair {
  int left, right;  // counted from the left
};

class Directions {
 public:
  Directions(const SearchTable& table, const Sample& sample, Drafts& drafts)
      : table_(table), sample_(sample), drafts_(drafts) {
    for (int column = 0; column < table.n_columns; ++column) exist_ |= table.columns[column].direction != 0;
  }

  bool exist() const { return exist_; }
  bool AreKept(const Region* region, const Draft* tree) { return !exist_ || Broken(region, tree).empty(); }

  // The leaves of an evaluated tree that one change takes a row between, the wrong way.
  const std::vector<LeafPair>& Broken(const Region* region, const Draft* tree) {
    return *broken_at_.Get(Hash(region->key, tree->key), [&] {
      Regions leaves;
      std::vector<LeafPair>& pairs = broken_.emplace_back();
      Visit(region, tree, leaves, pairs);
      return &pairs;
    });
  }

 private:
  void Visit(const Region* region, const Draft* tree, Regions& leaves, std::vector<LeafPair>& pairs) {
    if (!tree->rule) return leaves.push_back(region);
    const int first = leaves.size(), middle = first + tree->sides[0]->n_leaves, column = tree->rule->column;
    for (int side = 0; side < 2; ++side)
      Visit(drafts_.Side(region, tree->rule, side), tree->sides[side], leaves, pairs);
    const int direction = table_.columns[column].direction;
    for (int left = first; left < middle && direction; ++left)
      for (int right = middle; right < int(leaves.size()); ++right)
        if (direction * (Value(leaves[right]) - Value(leaves[left])) < 0 &&
            DifferOnlyIn(column, leaves[left], leaves[right]))
          pairs.push_back({left, right});
  }

  double Value(const Region* leaf) const { return Prediction(table_, sample_, [&](int k) { return leaf->sums[k]; }); }

  bool DifferOnlyIn(int column, const Region* first, const Region* second) const {
    for (const Region* own = first; own->parent; own = own->parent)
      if (own->rule->column != column && !Share(own->rule->column, first, second, true)) return false;
    return Share(column, first, first, false) && Share(column, second, second, false);
  }

  // Whether some value of a column meets the conditions of both regions.
  bool Share(int at, const Region* first, const Region* second, bool may_be_missing) const {
    const Column& column = table_.columns[at];
    int low = 0, high = column.n_codes - 1;
    may_be_missing &= column.has_missing;
    Levels levels(column.categorical * table_.words, ~uint32_t{0});
    for (const Region* own : {first, second})
      for (; own->parent; own = own->parent) {
        const Rule& rule = *own->rule;
        if (rule.column != at) continue;
        may_be_missing &= rule.missing_left != bool(own->side);
        for (size_t word = 0; word < levels.size(); ++word)
          levels[word] &= own->side ? ~rule.subset[word] : rule.subset[word];
        own->side ? low = std::max(low, rule.cut + 1) : high = std::min(high, rule.cut);
      }
    if (may_be_missing || !column.categorical) return may_be_missing || low <= high;
    for (int level = 0; level < column.n_codes; ++level)
      if (Holds(levels, level)) return true;
    return false;
  }

  const SearchTable& table_;
  const Sample& sample_;
  Drafts& drafts_;
  bool exist_ = false;
  std::deque<std::vector<LeafPair>> broken_;
  Memo<const std::vector<LeafPair>*> broken_at_;
};

}  // namespace bcart::short_tree
