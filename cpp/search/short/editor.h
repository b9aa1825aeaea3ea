// Grows and refits drafts, and remembers every answer. A draft is a subtree at a node, judged at a rate.
#pragma once

#include <array>
#include <memory>

#include "graph.h"
#include "scanner.h"

namespace bcart::short_tree {

struct Refit {
  static constexpr int kRanked = 8;
  using Columns = std::array<int16_t, kRanked>;

  double value = kNever;  // as a `Candidate`'s
  const Rule* rule = nullptr;
  Columns columns = {-1, -1, -1, -1, -1, -1, -1, -1};  // the best first
};

// How a sweep refits each rule: among its column's bins, to the code, or to the code on any column.
enum Care { kCoarse, kFine, kWide };

class Editor {
 public:
  Editor(const SearchTable& table, Drafts& drafts, Judge& judge, Scanner& scanner, const std::unique_ptr<Graph>& graph,
         bool scans_densely)
      : table_(table),
        drafts_(drafts),
        judge_(judge),
        scanner_(scanner),
        graph_(graph),
        scans_densely_(scans_densely),
        checks_scans_(table.is_rough || judge.tests_splits()) {}

  int64_t n_scans() const { return n_scans_; }

  // The best rule above two subtrees.
  Refit Above(Node* node, const Draft* left, const Draft* right, double rate, int column = kEveryColumn,
              const Rule* present = nullptr) {
    const Draft* sides[2] = {left, right};
    const bool is_stump = !left->rule && !right->rule;
    if (present && present->subset.empty()) present = nullptr;
    const uint64_t key =
        Hash(node->region->key, left->key, right->key, BitsAs<uint64_t>(rate), column, present ? present->key : 0);
    return *refit_at_.Get(key, [&] {
      const bool by_evenness = is_stump && judge_.tests_splits();
      return Choose(node, scanner_.Scan(node->region, sides, rate, column, present, by_evenness), is_stump, rate);
    });
  }

  Refit Stump(Node* node, double rate, int column = kEveryColumn) {
    return Above(node, drafts_.leaf(), drafts_.leaf(), rate, column);
  }

  // Splits the leaf that gains most, until the tree has `size` leaves.
  const Draft* Grow(Node* node, const Draft* tree, int size, double rate) {
    std::vector<Node*> leaves;
    CollectLeaves(node, tree, leaves);
    while (tree->n_leaves < size) {
      Refit best;
      int at = 0;
      for (size_t leaf = 0; leaf < leaves.size(); ++leaf)
        if (const Refit own = AllowedStump(leaves[leaf], rate); own.value > best.value) best = own, at = leaf;
      if (!best.rule) break;
      tree = drafts_.Grafted(tree, at, 1, drafts_.Stump(best.rule));
      Branch* branch = graph_->BranchAt(leaves[at], best.rule);
      leaves[at] = &branch->sides[1], leaves.insert(leaves.begin() + at, &branch->sides[0]);
    }
    return tree;
  }

  // Splits every leaf once more.
  const Draft* SplitLeaves(Node* node, const Draft* tree, double rate) {
    if (tree->rule)
      return OnSides(node, tree, [&](Node* side, const Draft* own) { return SplitLeaves(side, own, rate); });
    const Refit found = AllowedStump(node, rate);
    return found.rule ? drafts_.Stump(found.rule) : tree;
  }

  // Refits each rule from the root down. A split into two leaves is always refitted on any column.
  const Draft* Sweep(Node* node, const Draft* tree, double rate, Care care) {
    if (!tree->rule) return tree;
    return sweeps_.Get(Hash(node->key, tree->key, BitsAs<uint64_t>(rate), care), [&] {
      const Draft* refitted = node->fixed ? tree : WithRootRefitted(node, tree, rate, care);
      return refitted->rule ? SweepSides(node, refitted, rate, care) : refitted;
    });
  }

  const Draft* SweepSides(Node* node, const Draft* tree, double rate, Care care) {
    return OnSides(node, tree, [&](Node* side, const Draft* own) { return Sweep(side, own, rate, care); });
  }

 private:
  static constexpr int kMostChecked = 48;

  template <class Change>
  const Draft* OnSides(Node* node, const Draft* tree, Change change) {
    Branch* branch = graph_->BranchAt(node, tree->rule);
    const Draft* left = change(&branch->sides[0], tree->sides[0]);
    return drafts_.Join(tree->rule, left, change(&branch->sides[1], tree->sides[1]));
  }

  void CollectLeaves(Node* node, const Draft* tree, std::vector<Node*>& leaves) {
    if (!tree->rule) return leaves.push_back(node);
    for (int side = 0; side < 2; ++side) CollectLeaves(graph_->Side(node, tree->rule, side), tree->sides[side], leaves);
  }

  Refit AllowedStump(Node* node, double rate) { return node->depth < table_.max_depth ? Stump(node, rate) : Refit{}; }

  // A scan knows neither the exact score nor the evidence, so the judge has the last word on it.
  double Judged(Node* node, const Draft* tree, double rate) {
    Reach(node);
    return judge_.Value(node->region, tree, rate);
  }

  void Reach(Node* node) {
    if (!node->parent || node->region->leaf.score > kNever) return;
    Reach(node->parent->node), judge_.Evaluate(node->parent->node->region, drafts_.Stump(node->parent->rule));
  }

  const Refit* Choose(Node* node, std::vector<Candidate>& candidates, bool is_stump, double rate) {
    ++n_scans_;
    Refit best;
    RankColumns(candidates, best.columns);
    for (int n_checked = 0; n_checked < kMostChecked && !candidates.empty(); ++n_checked) {
      const auto next = std::max_element(candidates.begin(), candidates.end(),
                                         [](const Candidate& a, const Candidate& b) { return a.value < b.value; });
      const Rule* rule = scanner_.RuleOf(*next);
      const double value = is_stump && checks_scans_ ? Judged(node, drafts_.Stump(rule), rate) : next->value;
      if (value > best.value) best.value = value, best.rule = rule;
      next->value = kNever;
      const auto lags = [&](const Candidate& own) { return !(own.value > best.value + Rounding(own.value)); };
      candidates.erase(std::remove_if(candidates.begin(), candidates.end(), lags), candidates.end());
    }
    return &refits_.emplace_back(best);
  }

  // A column's candidates stand together.
  static void RankColumns(const std::vector<Candidate>& candidates, Refit::Columns& columns) {
    std::array<double, Refit::kRanked> values;
    values.fill(kNever);
    for (auto next = candidates.begin(); next != candidates.end();) {
      const int column = next->column;
      double value = kNever;
      for (; next != candidates.end() && next->column == column; ++next) value = std::max(value, next->value);
      for (int at = Refit::kRanked - 1; at >= 0 && value > values[at]; --at) {
        if (at + 1 < Refit::kRanked) values[at + 1] = values[at], columns[at + 1] = columns[at];
        values[at] = value, columns[at] = column;
      }
    }
  }

  // The best rule close to the tree's own.
  Refit Near(Node* node, const Draft* tree, double rate, bool densely) {
    const Rule* rule = tree->rule;
    const auto [left, right] = tree->sides;
    const Column& column = table_.columns[rule->column];
    if (column.categorical) return Above(node, left, right, rate, rule->column, rule);
    if (!column.shift) return {};
    const int64_t bin = densely ? -1 : rule->cut >> column.shift;
    return *refit_at_.Get(
        Hash(node->region->key, left->key, right->key, BitsAs<uint64_t>(rate), rule->column, bin, 0),
        [&] { return Choose(node, scanner_.Zoom(node->region, tree, rate, densely), tree->n_leaves == 2, rate); });
  }

  const Draft* WithRootRefitted(Node* node, const Draft* tree, double rate, Care care) {
    const Rule* present = tree->rule;
    const bool is_stump = tree->n_leaves == 2;
    const int column = care == kWide ? kEveryColumn : present->column;
    Refit found = is_stump ? Stump(node, rate) : Above(node, tree->sides[0], tree->sides[1], rate, column, present);
    if (found.rule && care == kCoarse && IsBorderOf(*found.rule, *present)) return tree;
    if (found.rule && care != kCoarse)
      if (const Refit near = Near(node, drafts_.WithRule(found.rule, tree), rate, false); near.value > found.value)
        found = near;
    // The bins may have missed the present cut, or a narrow peak.
    const Refit own = care == kWide ? Near(node, tree, rate, scans_densely_) : Refit{};
    if (!found.rule && !own.rule) return is_stump ? drafts_.leaf() : tree;
    if (care != kWide || !checks_scans_) return drafts_.WithRule((own.value > found.value ? own : found).rule, tree);
    double best = Judged(node, tree, rate);
    for (const Rule* rule : {found.rule, own.rule}) {
      const double value = rule ? Judged(node, drafts_.WithRule(rule, tree), rate) : kNever;
      if (value > best + Rounding(value)) best = value, present = rule;
    }
    return drafts_.WithRule(present, tree);
  }

  bool IsBorderOf(const Rule& border, const Rule& rule) const {
    const bool is_alike =
        border.column == rule.column && border.missing_left == rule.missing_left && rule.subset.empty();
    return is_alike && std::abs(border.cut - rule.cut) < 1 << table_.columns[rule.column].shift;
  }

  const SearchTable& table_;
  Drafts& drafts_;
  Judge& judge_;
  Scanner& scanner_;
  const std::unique_ptr<Graph>& graph_;
  const bool scans_densely_, checks_scans_;
  int64_t n_scans_ = 0;
  std::deque<Refit> refits_;
  Memo<const Refit*> refit_at_;
  Memo<const Draft*> sweeps_;
};

}  // namespace bcart::short_tree
