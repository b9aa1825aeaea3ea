// Random changes to a draft that need no look at the rows.
#pragma once

#include <cmath>

#include "drafts.h"

namespace bcart::short_tree {

class Changes {
 public:
  Changes(const SearchTable& table, Drafts& drafts, Random& random) : table_(table), drafts_(drafts), random_(random) {}

  const Rule* AnyRule(int at) {
    const Column& column = table_.columns[at];
    if (!column.categorical) {
      const int cut = random_.Below(column.n_codes - 1 + column.has_missing);
      return drafts_.Cut(at, cut, column.has_missing && random_.Below(2));
    }
    Levels levels(table_.words);
    for (int level = 0; level < column.n_codes + column.has_missing; ++level)
      if (random_.Below(2)) Flip(levels, level);
    return drafts_.Subset(at, levels);
  }

  // With one level moved, or the cut moved one way by up to a quarter of the column.
  const Rule* Nearby(const Rule* rule, int way) {
    const Column& column = table_.columns[rule->column];
    if (column.categorical) {
      Levels levels = rule->subset;
      Flip(levels, random_.Below(column.n_codes + column.has_missing));
      return drafts_.Subset(rule->column, levels);
    }
    const int64_t step = std::ceil(column.n_codes * std::exp2(random_.Between(-8, -2)));
    const int cut = std::max<int64_t>(0, std::min(rule->cut + way * step, column.n_codes - 2));
    return drafts_.Cut(rule->column, cut, rule->missing_left);
  }

  // A child takes the root's place, and the root drops into one of that child's sides.
  const Draft* Rotated(const Draft* tree) {
    const int side = tree->sides[0]->rule && tree->sides[1]->rule ? random_.Below(2) : !tree->sides[0]->rule;
    const int inner = random_.Below(2);
    const Draft *child = tree->sides[side], *sunk[2] = {tree->sides[0], tree->sides[1]};
    const Draft* lifted[2] = {child->sides[0], child->sides[1]};
    sunk[side] = child->sides[inner], lifted[inner] = drafts_.Join(tree->rule, sunk[0], sunk[1]);
    return drafts_.Join(child->rule, lifted[0], lifted[1]);
  }

 private:
  const SearchTable& table_;
  Drafts& drafts_;
  Random& random_;
};

}  // namespace bcart::short_tree
