// The recursion that chooses: the best subtree of each size at every node that a search has met.
// Every mix of the subtrees added so far is considered.
#pragma once

#include "directions.h"

namespace bcart::short_tree {

// Values that differ by less are taken as equal.
inline double Rounding(double value) { return 1e-8 + 1e-12 * std::abs(value); }

// A tree's weight from its terms. The gain is half the sum of squares explained where the leaves share a
// variance, minus the cost of the mistakes where that is the loss, and otherwise 0. Near any one tree, the
// weight is `score + rate * gain` and a constant, so it is a sum over splits, and a recursion can choose.
struct Objective {
  const double* by_leaves;
  double error_rate;  // so high that the score only breaks ties; 0 unless the loss is the error
  double shape;       // of the shared precision; 0 if there is none
  double base;        // its rate, with one leaf

  double Residual(double gain) const { return std::max(base - gain, base * 1e-14); }
  double Rate(double gain) const { return shape ? shape / Residual(gain) : error_rate; }
  double Weight(int n_leaves, Terms terms) const {
    return by_leaves[n_leaves] + terms.score +
           (shape ? -shape * std::log(Residual(terms.gain) / base) : error_rate * terms.gain);
  }
};

struct Scored {
  double value = kNever;
  Worth worth = {};
  const Draft* tree = nullptr;
};

class BySize {
 public:
  int end() const { return all_.size() + 1; }
  const Scored& operator[](int size) const { return size < end() ? all_[size - 1] : kNone; }
  void Set(const Scored& found) {
    if (found.tree->n_leaves >= end()) all_.resize(found.tree->n_leaves);
    all_[found.tree->n_leaves - 1] = found;
  }

 private:
  static constexpr Scored kNone{};
  std::vector<Scored> all_;
};

struct Branch;

// A node is known by its path, since depth and constraints depend on that.
struct Node {
  Branch* parent;
  Region* region;
  const Draft* fixed;  // the part of the user's splits that starts here, if any does
  int depth;
  uint64_t key;
  BySize best = {};
  // The best subtrees under each kind of rule, which may yet catch up.
  std::vector<std::pair<int, BySize>> kinds = {};
};

struct Branch {
  Node* node;
  const Rule* rule;
  Node sides[2];
  bool is_added = false;
  Worth worth = {};
};

class Graph {
 public:
  Graph(const SearchTable& table, Drafts& drafts, Judge& judge, Directions& directions, const Draft* top,
        Objective objective, double rate);
  Graph(const Graph&) = delete;

  Node* root() { return &root_; }
  double rate() const { return rate_; }
  const BySize& best() const { return best_; }  // whole trees, whose value is their weight
  int RoomAt(const Node* node) const { return table_.most_leaves - node->depth; }

  Branch* BranchAt(Node* node, const Rule* rule);
  Node* Side(Node* node, const Rule* rule, int side) { return &BranchAt(node, rule)->sides[side]; }

  bool Has(const Node* node, const Draft* tree) const { return values_.Find(Hash(node->key, tree->key)); }
  // Takes in a subtree at a node that an added tree holds, and returns its value.
  double Add(Node* node, const Draft* tree);

  // The best subtree of a size under each kind of rule, the best first.
  std::vector<Scored> Contenders(const Node* node, int size) const;
  // The best subtree with a rule at its root, of the largest size up to this one.
  Scored BestUnder(Node* node, const Rule* rule, int size);
  // An added subtree, less the splits that leave too few rows on one side.
  const Draft* WithoutIdleSplits(Node* node, const Draft* tree);

 private:
  Scored Add(Node* node, const Draft* tree, bool& improves);
  Scored Joined(const Branch& branch, const Scored& left, const Scored& right) const;
  Scored WithTree(const Branch& branch, const Scored& left, const Scored& right);
  bool Combine(Branch& branch);
  BySize& KindOf(const Branch& branch);
  bool Offer(const Branch& branch, const Scored& found);
  bool Keep(Node* node, BySize& kind, const Scored& found);
  void Consider(const Scored& found);

  const SearchTable& table_;
  Drafts& drafts_;
  Judge& judge_;
  Directions& directions_;
  const Objective objective_;
  const double rate_;
  Node root_;
  BySize best_;
  std::deque<Branch> branches_;
  Memo<Branch*> branch_at_;
  Memo<double> values_;
};

}  // namespace bcart::short_tree
