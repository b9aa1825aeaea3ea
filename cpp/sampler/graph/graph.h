// The sets of rows that some trees' nodes held, joined by the splits that divided them.
//
// Given a shared variance and a price for each leaf, a tree's weight is a product over its nodes. So one pass
// sums over every tree that can be put together from the parts, though few of them were ever visited.
#pragma once

#include <utility>
#include <vector>

#include "chain.h"
#include "leaf_weights.h"
#include "numbering.h"
#include "row_sets.h"

namespace bcart {

class RowSetGraph {
 public:
  // The sweep's likelihood must be prepared.
  RowSetGraph(const Sweep& sweep, const PackedRows& table)
      : sweep_(sweep), row_sets_(sweep, table), words_(sweep.trees.words), stride_(Choices::Stride(words_)),
        totals_(table.n_statistics) {
    NodeAt(1);
  }

  const RowSets& row_sets() const { return row_sets_; }
  Tangent AtTheMeanTree() const { return {sweep_, leaves_, explained_}; }
  double LogTotal() const { return log_total_; }
  void Show(const char* what, int level = 2) const {
    if (Knob("V", 0) < level) return;
    std::vector<double> by(sweep_.n_columns);
    for (size_t at = 0; at < edges_.size() && !edges_[at].parent; ++at) by[ChoiceAt(edges_[at].choice).test >> kColumnShift] += edges_[at].mass;
    printf("  %s t %.1f edges %zu logZ %.2f leaves %.2f roots", what, clock() / 1e6, edges_.size(), LogTotal(), leaves_);
    for (size_t c = 0; c < by.size(); ++c) if (by[c] > .005) printf(" %zu:%.2f", c, by[c]);
    puts(""), fflush(stdout);
  }

  void Add(const Chain& chain) {
    const Subtree whole{{0, chain.tree.Splits()}, 1};
    AddUnder(chain.tree, whole), ++n_trees_;
    if (!n_sorted_) leaves_ = *chain.tree.leaf_count, explained_ = sweep_.likelihood.Over(chain.sums, whole).explained;
  }

  // The splits of a list that `List` wrote, in the arrays of one long tree.
  void AddListed(const Draft& list) {
    for (int slot = 0; slot < list.padding; ++slot) AddSplit(list.positions[slot], list.RuleAt(slot));
    std::fill(visits_.begin(), visits_.end(), 0);
  }

  // After `Sum`: lists the splits that are most worth keeping, each after one that leads to it.
  int List(const Draft& list) const {
    std::vector<double> worths;
    for (const Edge& edge : edges_) worths.push_back(Worth(edge));
    double least = -1;
    if (worths.size() > size_t(list.padding)) {
      std::nth_element(worths.begin(), worths.begin() + list.padding, worths.end(), std::greater());
      least = worths[list.padding];
    }
    std::vector<int32_t> firsts(nodes_.size(), -1);
    for (size_t first = 0; first < edges_.size(); first = EndOfNode(first)) firsts[edges_[first].parent] = first;
    int count = 0;
    ListUnder(0, 1, least, firsts, list, count);
    return count;
  }

  // Gives each split its share of its node's weight, and its probability among the graph's trees.
  void Sum() {
    const auto is_before = [](const Edge& one, const Edge& other) {
      return std::pair(other.n_rows, one.parent) < std::pair(one.n_rows, other.parent);
    };
    std::stable_sort(edges_.begin() + n_sorted_, edges_.end(), is_before);
    std::inplace_merge(edges_.begin(), edges_.begin() + n_sorted_, edges_.end(), is_before);
    n_sorted_ = edges_.size();
    SumUpward();
    for (Node& node : nodes_) node.mass = &node == nodes_.data();
    for (Edge& edge : edges_) {
      edge.mass = nodes_[edge.parent].mass * std::exp(edge.log_share);
      nodes_[edge.left].mass += edge.mass, nodes_[edge.right].mass += edge.mass;
    }
    leaves_ = explained_ = 0;
    for (const Node& node : nodes_) {
      const double as_leaf = node.mass * std::exp(node.leaf_log_share);
      leaves_ += as_leaf, explained_ += as_leaf * node.explained;
    }
  }

  // After `Sum`: the memory of `Choices`, at most two for each split and two more. `flattening` evens out the
  // chances, the more so the larger a node is, since less of what lies under it has been found.
  std::vector<uint32_t> Write(double flattening = 0) const {
    std::vector<uint32_t> firsts(nodes_.size(), Choices::kOnlyLeaf), out;
    uint32_t count = Choices::kRoot;
    for (size_t first = 0, end; first < edges_.size(); first = end)
      end = EndOfNode(first), firsts[edges_[first].parent] = count, count += end - first + 1;
    out.reserve((count + 1) * stride_);
    const auto add_leaf = [&](uint32_t chance) { out.push_back(chance), out.resize(out.size() + stride_ - 1); };
    add_leaf(Choice::kSure);
    if (edges_.empty() || edges_[0].parent) return add_leaf(Choice::kSure), out;
    std::vector<std::pair<double, size_t>> ranked;
    for (size_t first = 0, end; first < edges_.size(); first = end) {
      const double power = 1 / (1 + flattening * edges_[first].n_rows / nodes_[0].n_rows);
      double total = std::exp(power * nodes_[edges_[first].parent].leaf_log_share);
      ranked.clear(), end = EndOfNode(first);
      for (size_t at = first; at < end; ++at)
        total += ranked.emplace_back(std::exp(power * edges_[at].log_share), at).first;
      std::sort(ranked.rbegin(), ranked.rend());
      uint32_t rest = Choice::kSure;
      for (const auto& [share, at] : ranked) {
        const Edge& edge = edges_[at];
        const uint32_t chance = 1 + share / total * (Choice::kSure - 1 - ranked.size());
        const auto choice = choices_.begin() + edge.choice;
        out.insert(out.end(), {chance, firsts[edge.left], firsts[edge.right]});
        out.insert(out.end(), choice + 3, choice + stride_);
        rest -= chance;
      }
      add_leaf(rest);
    }
    return out;
  }

 private:
  struct Node {
    int32_t n_rows;
    double own, explained;  // as a leaf: its own log weight, and what it gives to a shared variance
    double log_total, leaf_log_share, mass;
  };
  struct Edge {
    int32_t parent, left, right, n_rows, choice;
    double log_prior, log_share, mass;
  };

  // A chain can leave a poor family of trees only if the graph holds it, so visits count too.
  double Worth(const Edge& edge) const { return edge.mass + visits_[edge.choice / stride_] / (n_trees_ + 1.); }

  int32_t NodeAt(uint32_t position) {
    const int32_t number = node_numbers_.Of(row_sets_.KeyOf(position));
    if (number < int32_t(nodes_.size())) return number;
    std::fill(totals_.begin(), totals_.end(), 0);
    const int n_rows = row_sets_.Sum(position, totals_.data());
    const Terms terms = sweep_.likelihood.Over({totals_.data(), 1}, {0, 0});
    nodes_.push_back({n_rows, terms.sum + std::log(terms.product) / 2, terms.explained});
    return number;
  }

  void AddSplit(uint32_t position, const Slot& rule) {
    if (!row_sets_.Divide(position, rule)) return;
    const uint64_t key = Fold(row_sets_.KeyOf(position) + 3 * row_sets_.KeyOf(2 * position), rule.Column());
    if (const size_t number = edge_numbers_.Of(key); number < visits_.size()) return void(++visits_[number]);
    const int32_t choice = choices_.size(), parent = NodeAt(position);
    visits_.push_back(1), choices_.resize(choice + stride_);
    row_sets_.Widen(position, rule, &choices_[choice]);
    const double log_prior = sweep_.by_split_depth[Depth(position)] + sweep_.space.log_prior[rule.Column()] +
                             std::log(ChoiceAt(choice).CountRules(sweep_.space, words_));
    const int32_t left = NodeAt(2 * position), right = NodeAt(2 * position + 1);
    edges_.push_back({parent, left, right, nodes_[parent].n_rows, choice, log_prior});
  }

  void AddUnder(const Draft& tree, const Subtree& subtree) {
    if (subtree.first == subtree.last) return;
    const Split split = tree.TopOf(subtree);
    AddSplit(split.root, tree.RuleAt(split.slot));
    AddUnder(tree, split.Side(0)), AddUnder(tree, split.Side(1));
  }

  // `firsts` has each node's first edge, until the node is listed.
  void ListUnder(int32_t node, uint32_t position, double least, std::vector<int32_t>& firsts, const Draft& list,
                 int& count) const {
    if (firsts[node] < 0 || position >> Redrawing::kMostDepth) return;
    const size_t first = std::exchange(firsts[node], -1), end = EndOfNode(first);
    for (const Edge* edge = &edges_[first]; edge < edges_.data() + end; ++edge) {
      if (!(Worth(*edge) > least)) continue;
      Counter any{0};
      list.positions[count] = position;
      ChoiceAt(edge->choice).Draw(list.RuleAt(count++), sweep_.space, any);
      ListUnder(edge->left, 2 * position, least, firsts, list, count);
      ListUnder(edge->right, 2 * position + 1, least, firsts, list, count);
    }
  }

  const Choice& ChoiceAt(int32_t word) const { return reinterpret_cast<const Choice&>(choices_[word]); }

  size_t EndOfNode(size_t first) const {
    size_t end = first + 1;
    while (end < edges_.size() && edges_[end].parent == edges_[first].parent) ++end;
    return end;
  }

  void SumUpward() {
    const auto [price, slope] = AtTheMeanTree();
    for (Node& node : nodes_) node.log_total = node.own + slope * node.explained + price, node.leaf_log_share = 0;
    for (auto last = edges_.rbegin(), end = last; last != edges_.rend(); last = end) {
      Node& node = nodes_[last->parent];
      double most = node.log_total;
      for (; end != edges_.rend() && end->parent == last->parent; ++end) {
        end->log_share = end->log_prior + nodes_[end->left].log_total + nodes_[end->right].log_total;
        most = std::max(most, end->log_share);
      }
      double total = std::exp(node.log_total - most);
      for (auto edge = last; edge != end; ++edge) total += std::exp(edge->log_share - most);
      const double log_total = most + std::log(total);
      for (auto edge = last; edge != end; ++edge) edge->log_share -= log_total;
      node.leaf_log_share = node.log_total - log_total, node.log_total = log_total;
    }
    const int size = std::max(1, int(leaves_));
    log_total_ = nodes_[0].log_total - slope * explained_ - price * size + sweep_.by_leaves[size] + sweep_.likelihood.OfTree({0, 1, explained_});
  }

  const Sweep& sweep_;
  RowSets row_sets_;
  const int words_, stride_;
  std::vector<int64_t> totals_;
  Numbering node_numbers_, edge_numbers_;
  std::vector<Node> nodes_;  // the root first
  std::vector<Edge> edges_;  // Those that are sorted stand by their nodes, the largest first.
  std::vector<uint32_t> choices_;
  std::vector<int32_t> visits_;  // in the order of `choices_`
  size_t n_sorted_ = 0, n_trees_ = 0;
  double log_total_ = 0, leaves_ = 1, explained_ = 0;  // of the mean tree
};

}  // namespace bcart
