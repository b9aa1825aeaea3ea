// The sets of rows that some trees' nodes held, joined by the splits that divided them.
//
// Given a shared variance and a price for each leaf, a tree's weight is a product over its nodes. So one pass
// sums over every tree that can be put together from the parts, though few of them were ever visited.
#pragma once

#include <utility>
#include <vector>

#include "chain.h"
#include "kin.h"
#include "leaf_weights.h"

namespace bcart {

// A graph's splits, in the arrays of one long tree, and their visits.
struct SplitList {
  Draft splits;
  float* visits;

  static SplitList From(Arrays& in) { return {Draft::From(in), in.Next()}; }
};

// Of a graph's trees.
struct Summary {
  double log_total;          // their weight, with what their kin say is missing
  double leaves, explained;  // on average
};

class RowSetGraph {
 public:
  // The sweep's likelihood must be prepared.
  RowSetGraph(const Sweep& sweep, const PackedRows& table, const Summary& summary)
      : sweep_(sweep), row_sets_(sweep, table), words_(sweep.trees.words), choices_(words_),
        kindred_(sweep.space, words_, choices_), totals_(table.n_statistics), summary_(summary) {
    nodes_[NodeAt(1)].kin = 0;
  }

  const RowSets& row_sets() const { return row_sets_; }
  Tangent AtTheMeanTree() const { return {sweep_, summary_.leaves, summary_.explained}; }
  const Summary& summary() const { return summary_; }

  void Add(const Draft& tree, float visits) { AddUnder(tree, {{0, tree.Splits()}, 1}, visits); }

  void AddListed(const SplitList& list, float fading) {
    for (int slot = 0; slot < list.splits.padding; ++slot)
      if (const float visits = list.visits[slot]; visits > 0 && visits < 1e30)
        AddSplit(list.splits.positions[slot], list.splits.RuleAt(slot), std::max(fading * visits, kLeastVisits));
  }

  // After `Sum`: lists the splits that are most worth keeping, each after one that leads to it.
  int List(const SplitList& list) const {
    std::vector<double> worths;
    for (const Edge& edge : edges_) worths.push_back(Worth(edge));
    double least = -1;
    if (const size_t room = list.splits.padding; worths.size() > room) {
      std::nth_element(worths.begin(), worths.begin() + room, worths.end(), std::greater());
      least = worths[room];
    }
    std::vector<int32_t> firsts(nodes_.size(), -1);
    for (size_t first = 0; first < edges_.size(); first = EndOfNode(first)) firsts[edges_[first].parent] = first;
    int count = 0;
    ListUnder(0, 1, least, firsts, list, count);
    return count;
  }

  // Gives each split its share of its node's weight, and its probability among the graph's trees. Kin forget their
  // rarest rules if `Write` would need more than so many words.
  void Sum(int64_t room = INT64_MAX) {
    const auto is_before = [](const Edge& one, const Edge& other) {
      return std::pair(other.n_rows, one.parent) < std::pair(one.n_rows, other.parent);
    };
    std::stable_sort(edges_.begin() + n_sorted_, edges_.end(), is_before);
    std::inplace_merge(edges_.begin(), edges_.begin() + n_sorted_, edges_.end(), is_before);
    n_sorted_ = edges_.size();
    room = room / Choices::Stride(words_) - 2 * Choices::kRoot - edges_.size();
    for (size_t first = 0; first < edges_.size(); first = EndOfNode(first)) room -= 2;
    AskKin(std::max<int64_t>(0, room / 3));
    // The second is at the mean tree of the first.
    for (int turn = 0; turn < 2; ++turn) SumUpward(), SpreadDownward();
  }

  // After `Sum`: the memory of `Choices`.
  std::vector<uint32_t> Write() const {
    const int stride = Choices::Stride(words_);
    std::vector<uint32_t> own_lists(nodes_.size(), Choices::kOnlyLeaf), out;
    std::vector<uint32_t> kin_lists(kindred_.size(), Choices::kOnlyLeaf);
    uint32_t count = Choices::kRoot;
    for (size_t first = 0, end; first < edges_.size(); first = end)
      end = EndOfNode(first), own_lists[edges_[first].parent] = count, count += end - first + 2;
    for (size_t kin = 0; kin < kindred_.size(); ++kin)
      if (const int n_entries = kindred_.CountEntries(kin)) kin_lists[kin] = count, count += n_entries + 2;
    const auto list_of = [&](int32_t node) { return own_lists[node] ? own_lists[node] : kin_lists[nodes_[node].kin]; };

    struct Item {
      uint32_t chance, left, right;
      int32_t choice;
    };
    std::vector<Item> items;
    const auto add_list = [&](double own_share, uint32_t kin) {
      out.insert(out.end(), {uint32_t(own_share * Choice::kSure + 0.5), kin}), out.resize(out.size() + stride - 2);
      std::sort(items.begin(), items.end(), [](const Item& one, const Item& other) {
        return std::pair(one.chance, one.choice) > std::pair(other.chance, other.choice);
      });
      uint32_t rest = Choice::kSure;
      for (const auto [chance, left, right, choice] : items) {
        out.insert(out.end(), {chance, left, right}), rest -= chance;
        out.insert(out.end(), choices_.WordsOf(choice) + 3, choices_.WordsOf(choice) + stride);
      }
      out.push_back(rest), out.resize(out.size() + stride - 1), items.clear();
    };
    out.reserve((count + 2) * stride);
    add_list(1, 0);
    if (edges_.empty() || edges_[0].parent) return add_list(1, 0), out;
    for (size_t first = 0, end; first < edges_.size(); first = end) {
      const Node& node = nodes_[edges_[first].parent];
      end = EndOfNode(first);
      for (const Edge* edge = &edges_[first]; edge < edges_.data() + end; ++edge) {
        const uint32_t chance = 1 + std::exp(edge->log_share) * (Choice::kSure - 2 - (end - first));
        items.push_back({chance, list_of(edge->left), list_of(edge->right), edge->choice});
      }
      add_list(kin_lists[node.kin] ? 1 - Choices::kFromKin * (1 - node.covered) : 1, kin_lists[node.kin]);
    }
    for (size_t kin = 0; kin < kindred_.size(); ++kin) {
      if (!kin_lists[kin]) continue;
      for (int index = 0; index < kindred_.CountEntries(kin); ++index) {
        const Kindred::Entry& entry = kindred_.NthEntry(kin, index);
        items.push_back({entry.chance, kin_lists[entry.sides[0]], kin_lists[entry.sides[1]], entry.choice});
      }
      add_list(1, 0);
    }
    return out;
  }

 private:
  // A node's total is divided by its kin's chance of what it holds, to this power. The estimate is noisy, and at a
  // power of 1 a few lucky nodes would take most of the draws.
  static constexpr double kTrustInKin = 0.7, kLeastCovered = 0.01;
  static constexpr float kLeastVisits = 1e-3;

  struct Node {
    int32_t n_rows, kin;
    double own, explained;  // as a leaf: its own log weight, and what it gives to a shared variance
    double covered;         // its kin's chance of a leaf, or of one of its own splits
    double log_total, leaf_log_share, mass;
  };
  struct Edge {
    int32_t parent, left, right, n_rows, choice, entry;
    double log_prior, log_share, mass;
  };

  // A chain can leave a poor family of trees only if the graph holds it, so visits count too.
  double Worth(const Edge& edge) const { return edge.mass + visits_[edge.choice] / (root_visits_ + 1); }

  int32_t NodeAt(uint32_t position) {
    const int32_t number = node_numbers_.Of(row_sets_.KeyOf(position));
    if (number < int32_t(nodes_.size())) return number;
    std::fill(totals_.begin(), totals_.end(), 0);
    const int n_rows = row_sets_.Sum(position, totals_.data());
    const Terms terms = sweep_.likelihood.Over({totals_.data(), 1}, {0, 0});
    nodes_.push_back({n_rows, Kindred::kNone, terms.sum + std::log(terms.product) / 2, terms.explained});
    return number;
  }

  void AddSplit(uint32_t position, const Slot& rule, float visits) {
    if (!row_sets_.Divide(position, rule)) return;
    const uint64_t key = Fold(row_sets_.KeyOf(position) + 3 * row_sets_.KeyOf(2 * position), rule.Column());
    const size_t choice = edge_numbers_.Of(key);
    if (choice < visits_.size()) return void(visits_[choice] += visits);
    visits_.push_back(visits), row_sets_.Widen(position, rule, choices_.Append());
    const double log_prior = sweep_.by_split_depth[Depth(position)] + sweep_.space.log_prior[rule.Column()] +
                             std::log(choices_[choice].CountRules(sweep_.space, words_));
    const int32_t parent = NodeAt(position), left = NodeAt(2 * position), right = NodeAt(2 * position + 1);
    const int32_t kin = nodes_[parent].kin = std::max(0, nodes_[parent].kin);  // Only a damaged list leaves none.
    const int n_smaller = std::min(nodes_[left].n_rows, nodes_[right].n_rows);
    const auto sides = kindred_.Sides(kin, row_sets_, position, rule, n_smaller, {nodes_[left].kin, nodes_[right].kin});
    for (const int side : {0, 1})
      if (int32_t& own = nodes_[side ? right : left].kin; own == Kindred::kNone) own = sides[side];
    const int32_t entry = kindred_.EntryOf(kin, choice, sides);
    edges_.push_back({parent, left, right, nodes_[parent].n_rows, int32_t(choice), entry, log_prior});
  }

  void AddUnder(const Draft& tree, const Subtree& subtree, float visits) {
    if (subtree.first == subtree.last) return;
    const Split split = tree.TopOf(subtree);
    AddSplit(split.root, tree.RuleAt(split.slot), visits);
    AddUnder(tree, split.Side(0), visits), AddUnder(tree, split.Side(1), visits);
  }

  // `firsts` has each node's first edge, until the node is listed. Its worthiest splits lead their kin.
  void ListUnder(int32_t node, uint32_t position, double least, std::vector<int32_t>& firsts, const SplitList& list,
                 int& count) const {
    if (firsts[node] < 0 || position >> Redrawing::kMostDepth) return;
    std::vector<std::pair<double, size_t>> ranked;
    for (size_t at = std::exchange(firsts[node], -1), end = EndOfNode(at); at < end; ++at)
      if (Worth(edges_[at]) > least) ranked.emplace_back(-Worth(edges_[at]), at);
    std::sort(ranked.begin(), ranked.end());
    for (const auto& [_, at] : ranked) {
      const Edge& edge = edges_[at];
      Counter any{0};
      list.splits.positions[count] = position, list.visits[count] = visits_[edge.choice];
      choices_[edge.choice].Draw(list.splits.RuleAt(count++), sweep_.space, any);
      ListUnder(edge.left, 2 * position, least, firsts, list, count);
      ListUnder(edge.right, 2 * position + 1, least, firsts, list, count);
    }
  }

  size_t EndOfNode(size_t first) const {
    size_t end = first + 1;
    while (end < edges_.size() && edges_[end].parent == edges_[first].parent) ++end;
    return end;
  }

  // A node was a leaf in the visits that came to it and went no further.
  void AskKin(size_t most_entries) {
    std::vector<double> stays(nodes_.size());
    kindred_.ForgetVisits();
    for (const Edge& edge : edges_) {
      const double visits = visits_[edge.choice];
      stays[edge.parent] -= visits, stays[edge.left] += visits, stays[edge.right] += visits;
      kindred_.EntryAt(edge.entry).visits += visits;
    }
    root_visits_ = -stays[0];
    for (size_t node = 0; node < nodes_.size(); ++node) kindred_.VisitLeaf(nodes_[node].kin, std::max(0., stays[node]));
    kindred_.Settle(most_entries);
    for (Node& node : nodes_) node.covered = kindred_.ChanceOfLeaf(node.kin);
    for (const Edge& edge : edges_)
      nodes_[edge.parent].covered += kindred_.ChanceOf(nodes_[edge.parent].kin, choices_[edge.choice]);
  }

  void SumUpward() {
    const Tangent tangent = AtTheMeanTree();
    for (Node& node : nodes_)
      node.log_total = node.own + tangent.slope * node.explained + tangent.price, node.leaf_log_share = 0;
    const auto total_of = [&](int32_t node) {
      return nodes_[node].log_total - kTrustInKin * std::log(std::max(kLeastCovered, nodes_[node].covered));
    };
    for (auto last = edges_.rbegin(), end = last; last != edges_.rend(); last = end) {
      Node& node = nodes_[last->parent];
      double most = node.log_total;
      for (; end != edges_.rend() && end->parent == last->parent; ++end) {
        end->log_share = end->log_prior + total_of(end->left) + total_of(end->right);
        most = std::max(most, end->log_share);
      }
      double total = std::exp(node.log_total - most);
      for (auto edge = last; edge != end; ++edge) total += std::exp(edge->log_share - most);
      const double log_total = most + std::log(total);
      for (auto edge = last; edge != end; ++edge) edge->log_share -= log_total;
      node.leaf_log_share = node.log_total - log_total, node.log_total = log_total;
    }
    summary_.log_total = tangent.base + nodes_[0].log_total;
  }

  void SpreadDownward() {
    for (Node& node : nodes_) node.mass = &node == nodes_.data();
    for (Edge& edge : edges_) {
      edge.mass = nodes_[edge.parent].mass * std::exp(edge.log_share);
      nodes_[edge.left].mass += edge.mass, nodes_[edge.right].mass += edge.mass;
    }
    summary_.leaves = summary_.explained = 0;
    for (const Node& node : nodes_) {
      const double as_leaf = node.mass * std::exp(node.leaf_log_share);
      summary_.leaves += as_leaf, summary_.explained += as_leaf * node.explained;
    }
  }

  const Sweep& sweep_;
  RowSets row_sets_;
  const int words_;
  ChoiceStore choices_;  // of the edges, in the order of their first visits
  std::vector<float> visits_;
  Kindred kindred_;
  std::vector<int64_t> totals_;
  Numbering node_numbers_, edge_numbers_;
  std::vector<Node> nodes_;  // the root first
  std::vector<Edge> edges_;  // Those that are sorted stand by their nodes, the largest first.
  size_t n_sorted_ = 0;
  double root_visits_ = 0;
  Summary summary_;
};

}  // namespace bcart
