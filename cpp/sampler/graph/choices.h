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

  // The share of its rules that another choice holds too.
  double ShareIn(const Choice& other, const RuleSpace& space, int words) const {
    const int first = test & ~kSide, others = other.test & ~kSide;
    const int shared = std::min<int>(first + n_cuts, others + other.n_cuts) - std::max(first, others);
    if (shared <= 0) return 0;
    int n_fixed = 0;
    if (!space.categorical[test >> kColumnShift] && !other.either_side) {
      if (!either_side && (test ^ other.test) & kSide) return 0;
      n_fixed = either_side;
    }
    for (int word = 0; word < words; ++word) {
      const uint32_t free = Subsets()[words + word], others_free = other.Subsets()[words + word];
      if ((Subsets()[word] ^ other.Subsets()[word]) & ~free & ~others_free) return 0;
      n_fixed += __builtin_popcount(free & ~others_free);
    }
    return n_fixed ? std::ldexp(1. * shared / n_cuts, -n_fixed) : 1. * shared / n_cuts;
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

// A rule outside any tree.
struct SpareRule {
  static constexpr int kMostWords = 2;  // as in _sampler/groups/plan.py

  Slot View(int words) { return {&test, subset, words}; }

  uint32_t test, subset[kMostWords];
};

// Lists of choices, one after another, each after a head of a choice's size. None has a chance of 0.
//
// The list of a set of rows has a `kin`: the list of all sets like it, whose choices may overlap. A rule is
// drawn from there first, and if the set's own list holds that rule, one of its own is drawn instead.
struct Choices {
  static constexpr uint32_t kOnlyLeaf = 0, kRoot = 2;
  static constexpr double kFromKin = 0.875;

  struct Head {
    uint32_t own_share;  // the chance that the draw is from its own list, in the units of a choice's
    uint32_t kin;        // or 0
  };
  struct Found {
    double chance = 0;
    uint32_t left = kOnlyLeaf, right = kOnlyLeaf;
  };

  const uint32_t* all;
  int words;

  static int Stride(int words) { return Choice::kWords + 2 * words; }

  // Returns whether it is a split, and then writes its rule.
  bool Draw(uint32_t list, const Slot& rule, const RuleSpace& space, Counter& randoms) const {
    const uint32_t kin = HeadOf(list).kin;
    if (kin && randoms.Uniform() < kFromKin && DrawFrom(kin, rule, space, randoms) && !Among(list, rule, space).chance)
      return true;
    return DrawFrom(list, rule, space, randoms);
  }

  Found Find(uint32_t list, const Slot& rule, const RuleSpace& space) const {
    const auto [own_share, kin] = HeadOf(list);
    Found found = Among(list, rule, space);
    if (found.chance || !kin) return found.chance *= 1. * own_share / Choice::kSure, found;
    found = Among(kin, rule, space);
    return found.chance *= kFromKin, found;
  }

  double ChanceOfLeaf(uint32_t list) const {
    uint32_t index = list + 1;
    while (At(index).n_cuts) ++index;
    return 1. * At(index).chance / Choice::kSure * HeadOf(list).own_share / Choice::kSure;
  }

 private:
  const uint32_t* Words(uint32_t index) const { return all + int64_t{index} * Stride(words); }
  const Choice& At(uint32_t index) const { return *reinterpret_cast<const Choice*>(Words(index)); }
  Head HeadOf(uint32_t list) const { return {Words(list)[0], Words(list)[1]}; }

  bool DrawFrom(uint32_t list, const Slot& rule, const RuleSpace& space, Counter& randoms) const {
    uint32_t index = list + 1;
    for (uint32_t rest = randoms.Word() >> 1; rest >= At(index).chance; ++index) rest -= At(index).chance;
    if (At(index).n_cuts) At(index).Draw(rule, space, randoms);
    return At(index).n_cuts;
  }

  // The first choice that holds the rule gives the sides.
  Found Among(uint32_t list, const Slot& rule, const RuleSpace& space) const {
    Found found;
    for (uint32_t index = list + 1; At(index).n_cuts; ++index) {
      const Choice& choice = At(index);
      if (!choice.Holds(rule)) continue;
      if (!found.chance) found.left = choice.left, found.right = choice.right;
      found.chance += choice.chance / (Choice::kSure * choice.CountRules(space, words));
    }
    return found;
  }
};

// Writes a tree that is `old`, but for its largest subtrees that the lists could give, which are drawn anew.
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
  bool Renew(uint32_t list, const Subtree& subtree) {
    if (Product back = back_; Follow(list, subtree, back)) return back_ = back, Grow(list, subtree.root);
    const Split split = old_.TopOf(subtree);
    const Slot rule = old_.RuleAt(split.slot);
    const Choices::Found found = choices_.Find(list, rule, space_);
    if (!Renew(found.left, split.Side(0)) || !Open(split.root, rule)) return false;
    return Renew(found.right, split.Side(1));
  }

  bool Follow(uint32_t list, const Subtree& subtree, Product& chance) const {
    if (subtree.first == subtree.last) return chance.Times(choices_.ChanceOfLeaf(list)), true;
    const Split split = old_.TopOf(subtree);
    const Choices::Found found = choices_.Find(list, old_.RuleAt(split.slot), space_);
    if (!found.chance) return false;
    chance.Times(found.chance);
    return Follow(found.left, split.Side(0), chance) && Follow(found.right, split.Side(1), chance);
  }

  bool Grow(uint32_t list, uint32_t position) {
    SpareRule spare;
    const Slot rule = spare.View(tree_.words);
    if (!choices_.Draw(list, rule, space_, randoms_)) return forth_.Times(choices_.ChanceOfLeaf(list)), true;
    const Choices::Found found = choices_.Find(list, rule, space_);
    forth_.Times(found.chance);
    return !(position >> kMostDepth) && Grow(found.left, 2 * position) && Open(position, rule) &&
           Grow(found.right, 2 * position + 1);
  }

  bool Open(uint32_t position, const Slot& rule) {
    lacks_room = *tree_.leaf_count == tree_.padding;
    if (!lacks_room) tree_.Open(tree_.Splits(), position), tree_.RuleAt(tree_.Splits() - 1).Take(rule);
    return !lacks_room;
  }

  const RuleSpace& space_;
  const Choices& choices_;
  const Draft &old_, &tree_;
  Counter& randoms_;
  Product back_, forth_;
};

}  // namespace bcart
