// The local moves for one chain. They propose the trees that _sampler/moves/ defines.
#pragma once

#include <cmath>

#include "rules.h"

namespace bcart {

// The Hastings factor is `odds * exp(log_odds)`, which spares a logarithm.
struct Proposal {
  Subtree changed;  // in the new tree. Its root is 0 for an impossible move.
  double odds = 1, log_odds = 0;
};

// In the order of `local_moves`.
enum Move { kBirthDeath, kVariable, kNewRule, kShift, kSwap, kRotate, kInsertRemove, kSurrogate };

struct Moves {
  const RuleSpace& space;
  const RuleProposal& learned;
  const ColumnPairs& pairs;
  const Draft &old, &tree;  // The second starts as a copy of the first, and becomes the proposal.
  const Randoms randoms;

  BCART_ALSO_ON_GPU Proposal Make(int move, bool is_full) const {
    if (move == kBirthDeath || move == kInsertRemove) return Resize(move == kBirthDeath, is_full);
    if (old.Splits() <= (move == kSwap || move == kRotate)) return {};
    switch (move) {
      case kVariable: return Variable();
      case kNewRule: return NewRule();
      case kShift: return Shift();
      case kSwap: return Swap();
      case kRotate: return Rotate();
      default: return Surrogate();
    }
  }

 private:
  BCART_ALSO_ON_GPU double LogDensity(const Slot& rule) const { return learned.LogDensity(rule, space); }

  // A tree at its cap gives up a leaf before it grows one.
  BCART_ALSO_ON_GPU Proposal Resize(bool at_twigs, bool is_full) const {
    const bool grows = randoms.Coin(kDirection), shrinks = !grows || is_full;
    if ((shrinks && !old.Splits()) || !*space.n_shares) return {};
    const Proposal first = !shrinks ? Proposal{} : at_twigs ? Death() : Remove();
    if (!grows) return first;
    const uint32_t word = shrinks ? randoms.Word(kDirection) << 1 : randoms.Word(kNode);
    const Proposal second = at_twigs ? Birth(word) : Insert(word);
    if (!shrinks) return second;
    uint32_t one = first.changed.root, other = second.changed.root;
    while (one != other) (one > other ? one : other) >>= 1;
    const Split above = tree.SplitAt(tree.TopOf({{0, tree.Splits()}, one}).slot);
    return {above, first.odds * second.odds, first.log_odds + second.log_odds};
  }

  // Puts a new split and a new leaf above a node of `tree`. Returns the log of the rule's density.
  BCART_ALSO_ON_GPU double InsertAbove(const Subtree& node, int old_side) const {
    const int slot = old_side ? node.first : node.last;
    for (int below = node.first; below < node.last; ++below)
      tree.positions[below] += (node.root + old_side) << (Depth(tree.positions[below]) - Depth(node.root));
    tree.Open(slot, node.root);
    learned.Draw(tree.RuleAt(slot), space, randoms);
    return LogDensity(tree.RuleAt(slot));
  }

  // Replaces a split by what is on one side of it. The other side is a leaf.
  BCART_ALSO_ON_GPU Proposal Lift(const Split& split, int side, double odds) const {
    Rewriter out{old, tree, split.first};
    out.Move(split.Side(side), split.root);
    out.Finish(split.last);
    return {{{split.first, split.last - 1}, split.root}, odds, LogDensity(old.RuleAt(split.slot))};
  }

  BCART_ALSO_ON_GPU Proposal Birth(uint32_t word) const {
    const int n_leaves = *tree.leaf_count;
    const Subtree leaf = tree.Leaf(UniformIndex(word, n_leaves));
    const double log_density = InsertAbove(leaf, 0);
    int n_twigs = 0;
    tree.EachSplit([&](int, bool is_twig) { n_twigs += is_twig; });
    return {{{leaf.first, leaf.last + 1}, leaf.root}, double(n_leaves) / n_twigs, -log_density};
  }

  BCART_ALSO_ON_GPU Proposal Death() const {
    const uint32_t word = randoms.Word(kNode);
    uint32_t n_twigs = 0, highest = 0;
    old.EachSplit([&](int slot, bool is_twig) {
      const uint32_t priority = (Scramble(word + slot * 0x9E3779B9) / kMostLeaves * kMostLeaves + slot) * is_twig;
      n_twigs += is_twig;
      highest = priority > highest ? priority : highest;
    });
    const int slot = highest % kMostLeaves;
    return Lift({{{slot, slot + 1}, old.positions[slot]}, slot}, 0, double(n_twigs) / old.Splits());
  }

  BCART_ALSO_ON_GPU Proposal Insert(uint32_t word) const {
    const int n_nodes = 2 * tree.Splits() + 1, index = UniformIndex(word, n_nodes);
    const Subtree node = index & 1 ? tree.SplitAt(index >> 1) : tree.Leaf(index >> 1);
    const double log_density = InsertAbove(node, randoms.Coin(kSide));
    return {{{node.first, node.last + 1}, node.root}, 2. * n_nodes / *tree.leaf_count, -log_density};
  }

  BCART_ALSO_ON_GPU Proposal Remove() const {
    const int n_leaves = *old.leaf_count;
    const Subtree leaf = old.Leaf(randoms.Index(kNode, n_leaves));
    return Lift(old.ParentOf(leaf), ~leaf.root & 1, double(n_leaves) / (4 * n_leaves - 6));
  }

  BCART_ALSO_ON_GPU int UniformSlot() const { return randoms.Index(kNode, old.Splits()); }

  BCART_ALSO_ON_GPU Proposal Variable() const {
    const int slot = UniformSlot();
    const Slot was = old.RuleAt(slot), rule = tree.RuleAt(slot);
    learned.Draw(rule, space, randoms);
    if (rule.Equals(was)) return {};
    return {old.SplitAt(slot), 1, LogDensity(was) - LogDensity(rule)};
  }

  BCART_ALSO_ON_GPU Proposal NewRule() const {
    const int slot = UniformSlot();
    const Slot was = old.RuleAt(slot), rule = tree.RuleAt(slot);
    space.DrawOn(rule, was.Column(), randoms);
    if (rule.Equals(was)) return {};
    return {old.SplitAt(slot)};
  }

  BCART_ALSO_ON_GPU Proposal Shift() const {
    const int slot = UniformSlot();
    const Slot rule = tree.RuleAt(slot);
    if (!(space.categorical[rule.Column()] ? FlipLevel(rule) : ShiftCut(rule))) return {};
    return {old.SplitAt(slot)};
  }

  BCART_ALSO_ON_GPU bool ShiftCut(const Slot& rule) const {
    const int column = rule.Column(), n_rules = space.n_numbered[column], doubled = space.has_missing[column];
    const int size = 1 + randoms.Index(kRule, 1 << randoms.Index(kColumn, Depth(n_rules)));
    const int number = (rule.Cut() << doubled) + (rule.MissingLeft() & doubled) + (2 * randoms.Coin(kSide) - 1) * size;
    if (number < 0 || number >= n_rules) return false;
    space.SetCut(rule, column, number);
    return true;
  }

  BCART_ALSO_ON_GPU bool FlipLevel(const Slot& rule) const {
    const int column = rule.Column();
    const int level = 1 + randoms.Index(kRule, space.n_bins[column] + space.has_missing[column] - 1);
    rule.subset[level >> 5] ^= 1u << (level & 31);
    space.SetTestOfSubset(rule, column);
    bool is_proper = false;
    for (int word = 0; word < rule.words; ++word)
      is_proper |= rule.subset[word] != space.level_masks[column * rule.words + word];
    return is_proper;
  }

  // Any split but the root.
  BCART_ALSO_ON_GPU Split UniformChild() const {
    const int index = randoms.Index(kNode, old.Splits() - 1);
    return old.SplitAt(index + (index >= old.TopOf({{0, old.Splits()}, 1}).slot));
  }

  BCART_ALSO_ON_GPU Proposal Swap() const {
    const Split child = UniformChild(), parent = old.ParentOf(child);
    const Slot lifted = old.RuleAt(child.slot), dropped = old.RuleAt(parent.slot);
    const Subtree other = parent.Side(~child.root & 1);
    if (other.first < other.last) {
      const Split sibling = old.TopOf(other);
      if (old.RuleAt(sibling.slot).Equals(dropped)) return {};
      if (old.RuleAt(sibling.slot).Equals(lifted))
        return child.root & 1 ? SwapWithTwins(parent, sibling, child) : SwapWithTwins(parent, child, sibling);
    }
    tree.RuleAt(child.slot).Take(dropped);
    tree.RuleAt(parent.slot).Take(lifted);
    return {parent};
  }

  // The two middle subtrees change places, so that every leaf keeps its rows.
  BCART_ALSO_ON_GPU Proposal SwapWithTwins(const Split& parent, const Split& left, const Split& right) const {
    Rewriter out{old, tree, left.slot};
    out.Add(left.root, parent.slot);
    out.Move(right.Side(0), 2 * left.root + 1);
    out.Add(parent.root, left.slot);
    out.Move(left.Side(1), 2 * right.root);
    out.Add(right.root, parent.slot);
    return {parent};
  }

  BCART_ALSO_ON_GPU Proposal Rotate() const {
    const Split child = UniformChild(), parent = old.ParentOf(child);
    const int old_side = child.root & 1, side = randoms.Coin(kSide);
    const uint32_t lowered = 2 * parent.root + side;
    const Subtree passed = child.Side(side), raised = child.Side(!side), sibling = parent.Side(!old_side);
    Rewriter out{old, tree, parent.first};
    if (side) out.Move(raised, lowered ^ 1), out.Add(parent.root, child.slot);
    out.Move(old_side ? sibling : passed, 2 * lowered);
    out.Add(lowered, parent.slot);
    out.Move(old_side ? passed : sibling, 2 * lowered + 1);
    if (!side) out.Add(parent.root, child.slot), out.Move(raised, lowered ^ 1);
    return {parent};
  }

  BCART_ALSO_ON_GPU Proposal Surrogate() const {
    constexpr int kTicks = ColumnPairs::kTicks, kMostNudge = ColumnPairs::kMostNudge;
    const int slot = UniformSlot();
    const Slot was = old.RuleAt(slot);
    const int entry = was.Column() * ColumnPairs::kEntries + randoms.Index(kColumn, ColumnPairs::kEntries);
    const int32_t span = pairs.SpanOf(was.Column(), was.Cut()), n_old = span & 0xFFFF;
    const int tick = (span >> 16) + randoms.Index(kRule, n_old) + randoms.Index(kSide, 2 * kMostNudge + 1) - kMostNudge;
    if (!n_old || tick < 0 || tick >= kTicks || pairs.log_odds[entry] == -INFINITY) return {};

    const int column = pairs.partners[entry], sides = 1 + space.has_missing[column];
    const int cut = pairs.cut_at[column * kTicks + (pairs.opposed[entry] ? kTicks - 1 - tick : tick)];
    const Split split = old.SplitAt(slot);
    Slot rule = tree.RuleAt(slot);
    if (pairs.opposed[entry]) {
      Rewriter out{old, tree, split.first};
      out.Move(split.Side(1), 2 * split.root);
      rule = out.Add(split.root);
      out.Move(split.Side(0), 2 * split.root + 1);
    }
    space.SetCut(rule, column, cut * sides + randoms.Index(kDirection, sides));
    const int ways_back = (pairs.SpanOf(column, cut) & 0xFFFF) * (1 + space.has_missing[was.Column()]);
    return {split, double(n_old * sides) / ways_back, pairs.log_odds[entry]};
  }
};

}  // namespace bcart
