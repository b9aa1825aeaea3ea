// Rules, trees and regions during a search. Each is made once, so equal ones have one address.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "memo.h"
#include "table.h"

namespace bcart::short_tree {

using Levels = std::vector<uint32_t>;  // a bit for each level, and then one for a missing value

inline bool Holds(const Levels& levels, int level) { return levels[level / 32] >> level % 32 & 1; }
inline void Flip(Levels& levels, int level) { levels[level / 32] ^= uint32_t{1} << level % 32; }

struct Rule {
  int column, cut;
  bool missing_left;
  Levels subset;  // empty on an ordered column
  uint64_t key;
};

struct Draft {
  const Rule* rule;  // null in a leaf
  const Draft* sides[2];
  int n_leaves;
  uint64_t key;
  uint64_t outline;  // of its shape and columns, which trees that differ only in their cuts share
};

// What leaves are worth at a rate: `score + rate * gain`.
struct Terms {
  double score, gain;
  double At(double rate) const { return score + rate * gain; }
};

// The sample's rows that meet some conditions, in whichever order a tree asks them.
struct Region {
  const Region* parent;  // null for all the rows
  const Rule* rule;
  int side;
  uint64_t key;
  std::vector<int64_t> sums = {};  // empty until a tree that holds it is judged
  Terms leaf = {kNever, 0};
};

class Drafts {
 public:
  explicit Drafts(const SearchTable& table) : table_(table) {}
  Drafts(const Drafts&) = delete;

  const Draft* leaf() const { return &leaf_; }
  Region* all_rows() { return &all_rows_; }

  const Rule* Cut(int column, int cut, bool missing_left) {
    const uint64_t key = Hash(1, column, 2 * int64_t{cut} + missing_left);
    return rule_at_.Get(key, [&] { return &rules_.emplace_back(Rule{column, cut, missing_left, {}, key}); });
  }

  const Rule* Subset(int column, const Levels& levels) {
    uint64_t key = Hash(2, column);
    for (uint32_t word : levels) key = Hash(key, word);
    const bool missing_left = Holds(levels, table_.columns[column].n_codes);
    return rule_at_.Get(key, [&] { return &rules_.emplace_back(Rule{column, 0, missing_left, levels, key}); });
  }

  const Draft* Join(const Rule* rule, const Draft* left, const Draft* right) {
    const uint64_t key = Hash(rule->key, left->key, right->key);
    return draft_at_.Get(key, [&] {
      const uint64_t outline = Hash(rule->column, left->outline, right->outline);
      return &drafts_.emplace_back(Draft{rule, {left, right}, left->n_leaves + right->n_leaves, key, outline});
    });
  }
  const Draft* Stump(const Rule* rule) { return Join(rule, &leaf_, &leaf_); }
  const Draft* WithRule(const Rule* rule, const Draft* tree) { return Join(rule, tree->sides[0], tree->sides[1]); }

  Region* Side(const Region* region, const Rule* rule, int side) {
    const uint64_t key = region->key + Hash(rule->key, side);
    return region_at_.Get(key, [&] { return &regions_.emplace_back(Region{region, rule, side, key}); });
  }

  // The tree, with `subtree` in place of the node that has `n_leaves` from its leaf `first` on.
  const Draft* Grafted(const Draft* tree, int first, int n_leaves, const Draft* subtree) {
    if (tree->n_leaves == n_leaves) return subtree;
    const auto [left, right] = tree->sides;
    if (first < left->n_leaves) return Join(tree->rule, Grafted(left, first, n_leaves, subtree), right);
    return Join(tree->rule, left, Grafted(right, first - left->n_leaves, n_leaves, subtree));
  }

  // A packed tree is its nodes in preorder: -1, or a column, a cut, a side for missing values and a subset.
  const Draft* Unpack(const int32_t*& packed) {
    const int32_t* own = packed;
    packed += *own < 0 ? 1 : kRuleHead + table_.words;
    if (*own < 0) return &leaf_;
    const Rule* rule = table_.columns[*own].categorical ? Subset(*own, Levels(own + kRuleHead, packed))
                                                        : Cut(own[0], own[1], own[2]);
    const Draft* left = Unpack(packed);
    return Join(rule, left, Unpack(packed));
  }

  void Pack(const Draft* tree, std::vector<int32_t>& packed) const {
    if (!tree->rule) return packed.push_back(-1);
    Pack(*tree->rule, packed), Pack(tree->sides[0], packed), Pack(tree->sides[1], packed);
  }

  void Pack(const Rule& rule, std::vector<int32_t>& packed) const {
    packed.insert(packed.end(), {rule.column, rule.cut, rule.missing_left});
    for (int word = 0; word < table_.words; ++word) packed.push_back(rule.subset.empty() ? 0 : rule.subset[word]);
  }

 private:
  static constexpr int kRuleHead = 3;

  const SearchTable& table_;
  const Draft leaf_{nullptr, {}, 1, kGolden, kGolden};
  Region all_rows_{nullptr, nullptr, 0, kGolden};
  std::deque<Rule> rules_;
  std::deque<Draft> drafts_;
  std::deque<Region> regions_;
  Memo<const Rule*> rule_at_;
  Memo<const Draft*> draft_at_;
  Memo<Region*> region_at_;
};

inline void CollectRules(const Draft* tree, std::vector<const Rule*>& rules) {
  if (!tree->rule) return;
  rules.push_back(tree->rule), CollectRules(tree->sides[0], rules), CollectRules(tree->sides[1], rules);
}

}  // namespace bcart::short_tree
