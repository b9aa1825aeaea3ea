// The best subtree that is known for each set of rows, and how one set borrows another's.
//
// A subtree's value is the log weight of its family: each split counts the other rules on its column too.
#pragma once

#include <memory>

#include "numbering.h"
#include "scanner.h"

namespace bcart {

// The top of a subtree. Its sides are nodes, so all below it is whatever is best there by now.
struct Top {
  static constexpr int32_t kLeaf = -1;

  int32_t rule = kLeaf, sides[2] = {};
  float log_prior = 0;
  float others = 0;  // of a node's best: the log of all its rivals' weight over its own

  bool IsLeaf() const { return rule == kLeaf; }
};

// Its items stay where they are as it grows. A `std::deque` is too slow to index.
template <class Item>
class Pages {
 public:
  size_t size() const { return size_; }
  Item& operator[](uint32_t index) const { return pages_[index / kSize][index % kSize]; }
  void push_back(Item item) {
    if (size_ % kSize == 0) pages_.emplace_back(new Item[kSize]);
    (*this)[size_++] = std::move(item);
  }

 private:
  static constexpr uint32_t kSize = 1 << 12;

  std::vector<std::unique_ptr<Item[]>> pages_;
  size_t size_ = 0;
};

template <bool kIsNormal>
class Subtrees {
 public:
  struct Node {
    double value;
    Top best;
    float stump_gain;
    int32_t stump;  // its rule, `Top::kLeaf` if there is none, or `kUnscanned`
    int16_t n_rows, n_leaves;
    int32_t rivals;  // their place in a race's list, or -1

    double OfBest() const { return value - best.others; }
  };
  // A node with its rows, which are not kept.
  struct Place {
    int32_t node;
    int depth;
    Bits rows;
  };

  // Node 0 is a leaf of no rows.
  Subtrees(const Sweep& sweep, const RowSets& row_sets, const PackedRows& table, const Tangent& tangent)
      : sweep_(sweep), row_sets_(row_sets), table_(table),
        weights_(sweep.likelihood, tangent, table.min_count, TotalWeight(table)),
        scanner_(sweep.space, sweep.n_columns, table, weights_), tried_(kRemembered), fitted_(kRemembered) {
    numbers_.Of(0), nodes_.push_back({0, {}, 0, Top::kLeaf, 0, 1, -1});
  }

  int64_t work() const { return work_; }
  size_t size() const { return nodes_.size() + rules_.size() * row_sets_.words() / 8; }
  Node& operator[](int32_t node) { return nodes_[node]; }
  const HeldRule& RuleOf(const Top& top) const { return rules_[top.rule]; }
  double ValueOf(const Top& top) const {
    return top.log_prior + nodes_[top.sides[0]].value + nodes_[top.sides[1]].value;
  }
  int LeavesOf(const Top& top) const {
    return top.IsLeaf() ? 1 : nodes_[top.sides[0]].n_leaves + nodes_[top.sides[1]].n_leaves;
  }
  const uint64_t* LeftOf(int32_t rule) const { return &lefts_[size_t(rule) * row_sets_.words()]; }

  Place Root() {
    Place root{0, 0, row_sets_.All()};
    return Enter(root), root;
  }
  Place Side(const Place& place, int32_t rule, int side) {
    Place found;
    found.depth = place.depth + 1, found.rows.TakeSide(place.rows, LeftOf(rule), side);
    Enter(found);
    return found;
  }

  int32_t Number(HeldRule rule) {
    const int32_t number = rule_numbers_.Of(Fold(Mix(rule.levels), rule.test));
    if (size_t(number) < rules_.size()) return number;
    rules_.push_back(rule), lefts_.resize(lefts_.size() + row_sets_.words());
    uint32_t subset[] = {uint32_t(rule.levels), uint32_t(rule.levels >> 32)};
    row_sets_.SendLeft({&rule.test, subset, sweep_.trees.words}, &lefts_[size_t(number) * row_sets_.words()]);
    return number;
  }

  // Takes a top whose sides are this node's, if it is the best yet.
  void Offer(int32_t number, const Top& top) {
    Node& node = nodes_[number];
    const double value = ValueOf(top), rise = value - node.OfBest();
    if (rise < kRounding) return;
    float others = node.best.others;
    if (others && top.rule != node.best.rule) others = std::log1p(std::expm1(others) * std::exp(-rise));
    node.best = top, node.best.others = others, node.value = value + others, node.n_leaves = LeavesOf(top);
  }
  // For the weight of a node's other splits. Large trees have much of theirs in such near ties.
  void Credit(int32_t number, float others) {
    Node& node = nodes_[number];
    if (others > node.best.others) node.value += others - node.best.others, node.best.others = others;
  }

  // Tries another node's subtree on these rows, without the splits that would not divide them.
  void Borrow(const Place& place, Top top) {
    const Node& node = nodes_[place.node];
    if (!MaySplit(place)) return;
    while (!top.IsLeaf()) {
      const int n_left = place.rows.CountCommon(LeftOf(top.rule));
      if (std::min(n_left, node.n_rows - n_left) >= table_.min_rows) break;
      top = nodes_[top.sides[n_left < table_.min_rows]].best;
    }
    if (LeavesOf(top) > 2 && (top.sides[0] != node.best.sides[0] || top.sides[1] != node.best.sides[1])) {
      const uint64_t key = KeyOf(place, top);
      if (std::exchange(tried_[key % kRemembered], key) != key) {
        const Top found = Polish(place, top.rule, Below(top));
        if (found.rule == node.best.rule && node.rivals < 0) Credit(place.node, top.others);
      }
    }
    if (node.stump != kUnscanned || node.n_leaves > 2) return;
    if (StumpGain(place) > -kHope) Polish(place, node.stump, {});
    if (const float gap = std::abs(node.stump_gain); node.n_leaves <= 2 && gap < scanner_.kNegligible)
      Credit(place.node, std::log1p(std::exp(-gap)));
  }

  std::array<Top, 2> Below(const Top& top) const { return {nodes_[top.sides[0]].best, nodes_[top.sides[1]].best}; }

  // A rule and its sides' subtrees are fitted to each other in turn. Returns the best of them, or a leaf.
  Top Polish(const Place& place, int32_t rule, std::array<Top, 2> below) {
    Top found;
    for (int turn = 0; turn < kMostTurns; ++turn) {
      const Place left = Side(place, rule, 0), right = Side(place, rule, 1);
      if (std::min(nodes_[left.node].value, nodes_[right.node].value) <= kStarved) break;
      Borrow(left, below[0]), Borrow(right, below[1]);
      Top top{rule, {left.node, right.node}};
      const int32_t better = Refit(place, top);
      Offer(place.node, top);
      if (!found.IsLeaf() && ValueOf(top) < ValueOf(found)) break;
      if (found = top; better == rule) break;
      rule = better, below = Below(top);
    }
    return found;
  }

  // What the best two leaves gain over one.
  double StumpGain(const Place& place) {
    Node& node = nodes_[place.node];
    if (node.stump != kUnscanned) return node.stump_gain;
    const double leaf = Read(place);
    double best = kStarved / 2, total = 0;
    HeldRule rule{};
    for (int column = 0; column < sweep_.n_columns; ++column) {
      if (sweep_.space.log_prior[column] == -INFINITY) continue;
      const Fit fit = scanner_.Stump(column, std::max(best, leaf - kHopeless));
      const double value = fit.leaves + fit.rules;
      if (value > best) total = total * std::exp(best - value) + 1, best = value, rule = fit.rule;
      else if (value > best - scanner_.kNegligible) total += std::exp(value - best);
      work_ += kCallWork + node.n_rows * (kIsNormal ? 1 : kGeneralWork);
    }
    node.stump = total ? Number(rule) : Top::kLeaf;
    return node.stump_gain = total ? best + std::log(total) + sweep_.by_split_depth[place.depth] - leaf : kStarved;
  }

  // The best rule on a column, above two leaves or above a top's sides. `Top::kLeaf` if there is none.
  int32_t BestRule(const Place& place, const HeldRule& from, const Top& top) {
    Read(place);
    if (!top.IsLeaf()) Route(place, top);
    const Fit fit = top.IsLeaf() ? scanner_.Stump(from.Column(), -INFINITY) : scanner_.Above(from);
    return fit.leaves > kStarved / 2 ? Number(fit.rule) : Top::kLeaf;
  }

  bool MaySplit(const Place& place) const {
    return nodes_[place.node].n_rows >= 2 * table_.min_rows && sweep_.by_split_depth[place.depth] > -INFINITY;
  }

  static constexpr double kHopeless = 7;  // A leaf whose best split loses so much is left alone.

 private:
  static constexpr int32_t kUnscanned = -2;
  static constexpr int kRemembered = 1 << 16, kMostTurns = 4;
  static constexpr double kHope = 2;  // A change that loses less is worth following up.
  // Work is counted in rows of a column's scan.
  static constexpr int kCallWork = 12, kNodeWork = 30, kAboveWork = 3, kGeneralWork = 3;

  struct Fitted {
    uint64_t key;
    int32_t rule;
    float log_prior;
  };

  static int64_t TotalWeight(const PackedRows& table) {
    int64_t total = 0;
    for (int row = 0; row < table.n_rows; ++row) total += table.statistics[row * table.n_statistics];
    return total;
  }

  void Enter(Place& place) {
    place.node = numbers_.Of(row_sets_.Hash(place.rows, place.depth)), work_ += kNodeWork;
    if (size_t(place.node) < nodes_.size()) return;
    const double leaf = Read(place);
    nodes_.push_back({leaf, {}, 0, kUnscanned, int16_t(scanner_.n_rows()), 1, -1});
  }

  double Read(const Place& place) {
    if (std::exchange(read_, place.node) == place.node) return read_leaf_;
    read_leaf_ = scanner_.Read(place.rows), work_ += kCallWork + scanner_.n_rows() / 4;
    return read_leaf_;
  }

  // It changes with what is best under the top.
  uint64_t KeyOf(const Place& place, const Top& top) const {
    const uint64_t sides = uint64_t(top.sides[0]) << 32 | top.sides[1];
    const int64_t value = (ValueOf(top) - top.log_prior) / kRounding;
    return Fold(Fold(Mix(sides), uint64_t(place.node) << 32 | top.rule), value);
  }

  // Gives a top its prior, and returns the rule that suits its sides best.
  int32_t Refit(const Place& place, Top& top) {
    const Node& node = nodes_[place.node];
    if (LeavesOf(top) == 2 && top.rule == node.stump) {
      top.log_prior = Read(place) + node.stump_gain - ValueOf(top);
      return top.rule;
    }
    const uint64_t key = KeyOf(place, top);
    if (const Fitted& known = fitted_[key % kRemembered]; known.key == key)
      return top.log_prior = known.log_prior, top.rule;
    Read(place);
    const std::array<double, 2> priors = Route(place, top);
    const Fit fit = scanner_.Above(RuleOf(top));
    const double alone[] = {scanner_.Alone(0) + priors[0], scanner_.Alone(1) + priors[1]};
    top.log_prior = fit.rules + sweep_.by_split_depth[place.depth];
    fitted_[key % kRemembered] = {key, top.rule, top.log_prior};
    for (const int side : {0, 1})
      if (alone[side] > std::max(node.OfBest(), ValueOf(top)) - kHope) Borrow(place, nodes_[top.sides[side]].best);
    return Number(fit.rule);
  }

  // Sends all the rows down both sides, and returns the sides' log priors.
  std::array<double, 2> Route(const Place& place, const Top& top) {
    int leaf = 0;
    const double left = Route(place.rows, top.sides[0], 0, leaf), right = Route(place.rows, top.sides[1], 1, leaf);
    work_ += kCallWork * leaf + nodes_[place.node].n_rows * kAboveWork * (kIsNormal ? 1 : kGeneralWork);
    return {left, right};
  }
  double Route(const Bits& rows, int32_t node, int side, int& leaf) {
    const Top& top = nodes_[node].best;
    if (top.IsLeaf()) return scanner_.Place(rows, side, leaf++), 0;
    const double left = Route(rows.Side(LeftOf(top.rule), 0), top.sides[0], side, leaf);
    return top.log_prior + left + Route(rows.Side(LeftOf(top.rule), 1), top.sides[1], side, leaf);
  }

  const Sweep& sweep_;
  const RowSets& row_sets_;
  const PackedRows& table_;
  const LeafWeights<kIsNormal> weights_;
  Scanner<kIsNormal> scanner_;
  Numbering numbers_, rule_numbers_;
  Pages<Node> nodes_;
  std::vector<HeldRule> rules_;
  std::vector<uint64_t> lefts_, tried_;
  std::vector<Fitted> fitted_;
  int64_t work_ = 0;
  int32_t read_ = 0;
  double read_leaf_ = 0;
};

}  // namespace bcart
