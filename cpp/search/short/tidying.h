// Of the rules that divide a node's rows alike, the one that a tree shows. A cut moves to the middle of
// its gap, what a node lacks follows the larger child, and the first level goes left.
#pragma once

#include "judge.h"

namespace bcart::short_tree {

struct Tidying {
  const SearchTable& table;
  Drafts& drafts;
  Judge& judge;
  HostPasses& passes;
  bool is_monotone, moves_rules, may_reorder;

  const Draft* Of(Region* region, const Draft* tree, const Draft* fixed) const {
    if (!tree->rule) return tree;
    const bool is_fixed = fixed && fixed->rule, may_move = moves_rules && !is_fixed;
    const Column& column = table.columns[tree->rule->column];
    Levels seen;
    Notes notes = passes.NotesOf(region, *tree->rule, seen);
    if (may_move && may_reorder && !column.categorical && !notes.n_seen)
      if (const Draft* even = MostEvenFirst(region, tree); even != tree)
        notes = passes.NotesOf(region, *(tree = even)->rule, seen);
    const bool left_is_larger = 2 * WeightOnLeft(region, tree->rule) >= region->sums[table.weight_at];
    const auto [rule, turns] = column.categorical ? Subset(*tree->rule, seen, left_is_larger, may_move)
                                                  : Cut(*tree->rule, notes, left_is_larger, may_move);
    const Draft* sides[2];
    for (int side = 0; side < 2; ++side)
      sides[side ^ turns] =
          Of(drafts.Side(region, tree->rule, side), tree->sides[side], is_fixed ? fixed->sides[side] : nullptr);
    return drafts.Join(rule, sides[0], sides[1]);
  }

 private:
  struct Tidied {
    const Rule* rule;
    bool turns;  // whether the sides change places
  };

  int64_t WeightOnLeft(Region* region, const Rule* rule) const {
    judge.Evaluate(region, drafts.Stump(rule));
    return drafts.Side(region, rule, 0)->sums[table.weight_at];
  }

  Tidied Subset(const Rule& rule, const Levels& seen, bool left_is_larger, bool may_move) const {
    const Column& column = table.columns[rule.column];
    const auto goes_left = [&](int level) {
      const bool is_absent = level == column.n_codes && !column.has_missing;
      if (is_absent && is_monotone) level = column.stand_in;
      const bool is_open = (is_absent && !is_monotone) || (may_move && !Holds(seen, level));
      return is_open ? left_is_larger : Holds(rule.subset, level);
    };
    const bool turns = !goes_left(0);
    Levels levels(table.words);
    for (int level = 0; level <= column.n_codes; ++level)
      if (goes_left(level) != turns) Flip(levels, level);
    return {drafts.Subset(rule.column, levels), turns};
  }

  Tidied Cut(const Rule& rule, const Notes& notes, bool left_is_larger, bool may_move) const {
    const Column& column = table.columns[rule.column];
    const int last = column.n_codes - 1;
    const bool turns = may_move ? notes.high[0] < 0 : rule.cut < 0;
    int cut = turns ? last : rule.cut;
    if (may_move) cut = turns || notes.high[1] < 0 ? last : (notes.high[0] + notes.low[1] - 1) / 2;
    bool missing_left =
        (!column.has_missing || (may_move && !notes.n_seen) ? left_is_larger : rule.missing_left) != turns;
    if (is_monotone && !column.has_missing) missing_left = column.stand_in <= cut;
    return {drafts.Cut(rule.column, cut, missing_left), turns};
  }

  // The subtrees under adjoining splits on a column, with those splits between them.
  static void InOrder(const Draft* tree, int column, std::vector<const Draft*>& parts) {
    if (!tree->rule || tree->rule->column != column) return parts.push_back(tree);
    InOrder(tree->sides[0], column, parts), parts.push_back(tree), InOrder(tree->sides[1], column, parts);
  }

  const Draft* Chain(const Draft* const* first, const Draft* const* last) const {
    return last - first == 1 ? *first : drafts.Join(first[1]->rule, first[0], Chain(first + 2, last));
  }

  // Adjoining splits on one column give the same leaves in any order, so one order is chosen. Or a
  // table and its resamples would differ by chance.
  const Draft* MostEvenFirst(Region* region, const Draft* tree) const {
    std::vector<const Draft*> parts;
    InOrder(tree, tree->rule->column, parts);
    if (parts.size() == 3) return tree;
    const auto excess = [&](size_t at) {
      return std::abs(2 * WeightOnLeft(region, parts[at]->rule) - region->sums[table.weight_at]);
    };
    size_t top = 1;
    for (size_t at = 3; at < parts.size(); at += 2)
      if (excess(at) < excess(top)) top = at;
    const Draft* const* all = parts.data();
    return drafts.Join(parts[top]->rule, Chain(all, all + top), Chain(all + top + 1, all + parts.size()));
  }
};

}  // namespace bcart::short_tree
