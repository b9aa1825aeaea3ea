#include "graph.h"

namespace bcart::short_tree {
namespace {

constexpr int kParts = 3;         // of a column's range: cuts in one part are rules of one kind
constexpr size_t kRunnersUp = 3;  // of each side, that are paired if the two best are out of order

const Draft* IfSplit(const Draft* tree) { return tree && tree->rule ? tree : nullptr; }

}  // namespace

Graph::Graph(const SearchTable& table, Drafts& drafts, Judge& judge, Directions& directions, const Draft* top,
             Objective objective, double rate)
    : table_(table),
      drafts_(drafts),
      judge_(judge),
      directions_(directions),
      objective_(objective),
      rate_(rate),
      root_{nullptr, drafts.all_rows(), IfSplit(top), 0, kGolden} {
  // One leaf is allowed even on a table too small for it.
  if (!root_.fixed) root_.best.Set({0, {}, drafts.leaf()}), Consider(root_.best[1]);
}

Branch* Graph::BranchAt(Node* node, const Rule* rule) {
  const uint64_t key = Hash(node->key, rule->key);
  return branch_at_.Get(key, [&] {
    Branch& branch = branches_.emplace_back();
    branch.node = node, branch.rule = rule;
    for (int side = 0; side < 2; ++side) {
      const Draft* fixed = node->fixed && node->fixed->rule == rule ? IfSplit(node->fixed->sides[side]) : nullptr;
      branch.sides[side] = {&branch, drafts_.Side(node->region, rule, side), fixed, node->depth + 1, Hash(key, side)};
    }
    return &branch;
  });
}

double Graph::Add(Node* node, const Draft* tree) {
  return values_.Get(Hash(node->key, tree->key), [&] {
    judge_.Evaluate(node->region, tree);
    bool improves = false;
    const Scored found = Add(node, tree, improves);
    if (!node->parent) Consider(found);
    for (; node->parent && improves; node = node->parent->node) improves = Combine(*node->parent);
    return found.value;
  });
}

Scored Graph::Add(Node* node, const Draft* tree, bool& improves) {
  if (!tree->rule) return {node->best[1].value, {{node->best[1].value, 0}, 0}, tree};
  Branch& branch = *BranchAt(node, tree->rule);
  bool has_changed = !branch.is_added;
  if (!branch.is_added) {
    branch.worth = judge_.OfSplit(node->region, tree->rule, rate_, !node->fixed);
    branch.worth.score += node->fixed && node->fixed->rule != tree->rule ? kNever : table_.by_split_depth[node->depth];
    branch.is_added = true;
    for (Node& side : branch.sides)
      if (!side.fixed && side.region->leaf.score > kNever) side.best.Set({0, {}, drafts_.leaf()});
  }
  const Scored left = Add(&branch.sides[0], tree->sides[0], has_changed);
  Scored found = Joined(branch, left, Add(&branch.sides[1], tree->sides[1], has_changed));
  found.tree = tree;
  improves |= has_changed && Combine(branch);
  if (directions_.exist()) improves |= Offer(branch, found);  // It may be in order where its sides' best are not.
  return found;
}

Scored Graph::Joined(const Branch& branch, const Scored& left, const Scored& right) const {
  const auto below = [](const Scored& side) { return Below{side.worth, side.tree ? side.tree->rule : nullptr}; };
  const Worth worth = judge_.Joined(branch.node->region, branch.rule, branch.worth, below(left), below(right), rate_);
  return {worth.At(rate_), worth, nullptr};
}

Scored Graph::WithTree(const Branch& branch, const Scored& left, const Scored& right) {
  Scored found = Joined(branch, left, right);
  found.tree = drafts_.Join(branch.rule, left.tree, right.tree);
  return found;
}

// Whether a rule, over the best subtrees of its sides, improves on its node's best.
bool Graph::Combine(Branch& branch) {
  if (branch.worth.score == kNever) return false;
  BySize& kind = KindOf(branch);
  const BySize &lefts = branch.sides[0].best, &rights = branch.sides[1].best;
  const bool is_free = !table_.columns[branch.rule->column].direction;
  const double own = branch.worth.At(rate_);
  bool improves = false;
  for (int on_left = 1; on_left < lefts.end(); ++on_left)
    for (int on_right = 1; on_right < rights.end() && on_left + on_right <= RoomAt(branch.node); ++on_right) {
      const Scored &left = lefts[on_left], &right = rights[on_right];
      const double to_beat = kind[on_left + on_right].value;
      if (own + left.value + right.value <= to_beat || Joined(branch, left, right).value <= to_beat) continue;
      const Scored found = WithTree(branch, left, right);
      if (is_free || directions_.AreKept(branch.node->region, found.tree)) {
        improves |= Keep(branch.node, kind, found);
        continue;
      }
      std::vector<Scored> others[2] = {Contenders(&branch.sides[0], on_left), Contenders(&branch.sides[1], on_right)};
      for (int side = 0; side < 2; ++side)
        others[side].resize(std::clamp<size_t>(others[side].size(), 1, kRunnersUp), side ? right : left);
      for (const Scored& first : others[0])
        for (const Scored& second : others[1]) improves |= Offer(branch, WithTree(branch, first, second));
    }
  return improves;
}

BySize& Graph::KindOf(const Branch& branch) {
  const int column = branch.rule->column;
  const int key = column * kParts + kParts * int64_t{std::max(branch.rule->cut, 0)} / table_.columns[column].n_codes;
  for (auto& [own, kind] : branch.node->kinds)
    if (own == key) return kind;
  return branch.node->kinds.emplace_back(key, BySize{}).second;
}

// Keeps a subtree if it is allowed, and the best of its kind.
bool Graph::Offer(const Branch& branch, const Scored& found) {
  const int size = found.tree->n_leaves;
  if (size > RoomAt(branch.node) || found.value == kNever) return false;
  BySize& kind = KindOf(branch);
  const bool leads = found.value > kind[size].value + Rounding(found.value);
  return leads && directions_.AreKept(branch.node->region, found.tree) && Keep(branch.node, kind, found);
}

// Whether it is the node's best too.
bool Graph::Keep(Node* node, BySize& kind, const Scored& found) {
  kind.Set(found);
  if (found.value <= node->best[found.tree->n_leaves].value) return false;
  node->best.Set(found);
  if (!node->parent) Consider(found);
  return true;
}

void Graph::Consider(const Scored& found) {
  const int size = found.tree->n_leaves;
  if (size > table_.most_leaves || found.value == kNever) return;
  const double weight = objective_.Weight(size, found.worth);
  const bool leads = !best_[size].tree || weight > best_[size].value + Rounding(weight);
  if (leads && directions_.AreKept(root_.region, found.tree)) best_.Set({weight, found.worth, found.tree});
}

std::vector<Scored> Graph::Contenders(const Node* node, int size) const {
  std::vector<Scored> found;
  for (const auto& [_, kind] : node->kinds)
    if (kind[size].tree) found.push_back(kind[size]);
  std::sort(found.begin(), found.end(), [](const Scored& a, const Scored& b) {
    return a.value > b.value || (a.value == b.value && a.tree->key < b.tree->key);
  });
  return found;
}

Scored Graph::BestUnder(Node* node, const Rule* rule, int size) {
  const Branch& branch = *BranchAt(node, rule);
  const BySize &lefts = branch.sides[0].best, &rights = branch.sides[1].best;
  for (; size > 1 && branch.worth.score > kNever; --size) {
    double best = kNever;
    int on_left = 0;
    for (int own = 1; own < size; ++own)
      if (const double value = lefts[own].value + rights[size - own].value; value > best) best = value, on_left = own;
    if (on_left) return WithTree(branch, lefts[on_left], rights[size - on_left]);
  }
  return {kNever, {}, drafts_.leaf()};
}

const Draft* Graph::WithoutIdleSplits(Node* node, const Draft* tree) {
  if (!tree->rule) return tree;
  const Draft* sides[2] = {};
  for (int side = 0; side < 2; ++side)
    if (Node* own = Side(node, tree->rule, side); own->best.end() > 1)
      sides[side] = WithoutIdleSplits(own, tree->sides[side]);
  return sides[0] && sides[1] ? drafts_.Join(tree->rule, sides[0], sides[1])
         : sides[0]           ? sides[0]
         : sides[1]           ? sides[1]
                              : drafts_.leaf();
}

}  // namespace bcart::short_tree
