// A distribution of trees, as the choices at each node of a graph. It needs no rows.
#pragma once

#include <cmath>

#include "../sweep/rules.h"

namespace bcart {

struct Counter {
  uint64_t key, drawn = 0;

  uint32_t Word() { return Fold(key, drawn++) >> 32; }
  double Uniform() { return (Word() + 0.5) * 0x1p-32; }
};

// All the rules on one column that send the same rows of a node left. Two subsets follow it in memory: the
// levels that go left, and those that the node lacks, which may go either way.
struct Choice {
  static constexpr uint32_t kSure = 1u << 31, kSide = 1u << kMissingBit;
  static constexpr int kWords = 5;

  uint32_t chance;       // in units of 1 / kSure
  uint32_t left, right;  // the first choice of each child
  uint32_t test;         // with the lowest cut
  uint32_t n_cuts : 16;  // 0 for a leaf, which is each node's last choice
  uint32_t either_side : 16;  // Missing values do not tell its rules apart.

  const uint32_t* Subsets() const { return &chance + kWords; }

  bool Holds(const Slot& rule) const {
    bool holds = (*rule.test & ~(either_side * kSide)) - test < uint32_t{n_cuts};
    for (int word = 0; word < rule.words; ++word)
      holds &= (rule.subset[word] & ~Subsets()[rule.words + word]) == Subsets()[word];
    return holds;
  }

  double CountRules(const RuleSpace& space, int words) const {
    int n_free = either_side && !space.categorical[test >> kColumnShift];
    for (int word = 0; word < words; ++word) n_free += __builtin_popcount(Subsets()[words + word]);
    return n_free ? std::ldexp(n_cuts, n_free) : n_cuts;
  }

  void Draw(const Slot& rule, const RuleSpace& space, Counter& randoms) const {
    rule.Clear(test + UniformIndex(randoms.Word(), n_cuts));
    if (!space.categorical[rule.Column()]) return void(*rule.test |= either_side ? randoms.Word() & kSide : 0);
    for (int word = 0; word < rule.words; ++word)
      rule.subset[word] = Subsets()[word] | (Subsets()[rule.words + word] & randoms.Word());
    space.SetTestOfSubset(rule, rule.Column());
  }
};

// A long product of chances, which takes few logarithms.
struct Product {
  double log = 0, rest = 1;

  void Times(double factor) {
    if (rest *= factor; rest < 1e-100) log += std::log(rest), rest = 1;
  }
  double Log() const { return log + std::log(rest); }
};

// Every node's choices, one after another. None has a chance of 0.
struct Choices {
  static constexpr uint32_t kOnlyLeaf = 0, kRoot = 1;

  const uint32_t* all;
  int words;

  static int Stride(int words) { return Choice::kWords + 2 * words; }

  const Choice& Drawn(uint32_t node, Counter& randoms) const {
    for (uint32_t rest = randoms.Word() >> 1; rest >= At(node).chance; ++node) rest -= At(node).chance;
    return At(node);
  }

  // The one that holds a rule, or else the leaf.
  const Choice& Find(uint32_t node, const Slot* rule) const {
    while (At(node).n_cuts && !(rule && At(node).Holds(*rule))) ++node;
    return At(node);
  }

 private:
  const Choice& At(uint32_t index) const {
    return *reinterpret_cast<const Choice*>(all + int64_t{index} * Stride(words));
  }
};

// Writes a tree that is `old`, but for its largest subtrees that lie wholly in the graph, which are drawn anew.
// The new tree has such subtrees in the same places, so the way back is the same.
class Redrawing {
 public:
  static constexpr int kMostDepth = 30;

  Redrawing(const RuleSpace& space, const Choices& choices, const Draft& old, const Draft& tree, Counter& randoms)
      : space_(space), choices_(choices), old_(old), tree_(tree), randoms_(randoms) {
    for (int slot = 0; slot < tree.Splits(); ++slot) tree.positions[slot] = 0, tree.RuleAt(slot).Clear();
    *tree.leaf_count = 1;
    is_whole = Renew(Choices::kRoot, {{0, old.Splits()}, 1});
  }

  double LogHastings() const { return back_.Log() - forth_.Log(); }

  bool is_whole, lacks_room = false;  // It may be cut short by the greatest depth, or by its padding.

 private:
  bool Renew(uint32_t node, const Subtree& subtree) {
    if (Product back = back_; Follow(node, subtree, back)) return back_ = back, Grow(node, subtree.root);
    const Split split = old_.TopOf(subtree);
    const Slot rule = old_.RuleAt(split.slot);
    const Choice& choice = choices_.Find(node, &rule);  // A leaf's children are `kOnlyLeaf`.
    if (!Renew(choice.left, split.Side(0)) || !Open(split.root)) return false;
    tree_.RuleAt(tree_.Splits() - 1).Take(rule);
    return Renew(choice.right, split.Side(1));
  }

  bool Follow(uint32_t node, const Subtree& subtree, Product& chance) const {
    if (subtree.first == subtree.last) return chance.Times(ChanceOfRule(choices_.Find(node, nullptr))), true;
    const Split split = old_.TopOf(subtree);
    const Slot rule = old_.RuleAt(split.slot);
    const Choice& choice = choices_.Find(node, &rule);
    chance.Times(ChanceOfRule(choice));
    return choice.n_cuts && Follow(choice.left, split.Side(0), chance) && Follow(choice.right, split.Side(1), chance);
  }

  bool Grow(uint32_t node, uint32_t position) {
    const Choice& choice = choices_.Drawn(node, randoms_);
    forth_.Times(ChanceOfRule(choice));
    if (!choice.n_cuts) return true;
    if (position >> kMostDepth || !Grow(choice.left, 2 * position) || !Open(position)) return false;
    choice.Draw(tree_.RuleAt(tree_.Splits() - 1), space_, randoms_);
    return Grow(choice.right, 2 * position + 1);
  }

  bool Open(uint32_t position) {
    lacks_room = *tree_.leaf_count == tree_.padding;
    if (!lacks_room) tree_.Open(tree_.Splits(), position);
    return !lacks_room;
  }

  double ChanceOfRule(const Choice& choice) const {
    return choice.chance / (Choice::kSure * (choice.n_cuts ? choice.CountRules(space_, choices_.words) : 1));
  }

  const RuleSpace& space_;
  const Choices& choices_;
  const Draft &old_, &tree_;
  Counter& randoms_;
  Product back_, forth_;
};

}  // namespace bcart
