// Finds the best rules for a node with both of its subtrees held. All of a column's cuts are scored at
// once, from a histogram of the rows that would reach each leaf.
#pragma once

#include "judge.h"

namespace bcart::short_tree {

struct Candidate {
  double value;  // for a split into two leaves, over one leaf; for others, less any constant
  int column;
  int run, from;  // where `RuleOf` looks for its cut, which few candidates need
  double of_leaves;
};

class Scanner {
 public:
  Scanner(const SearchTable& table, const Sample& sample, const Callbacks& callbacks, Drafts& drafts, Passes& passes);

  // The best cut of each column. With `by_evenness`, its best among the cuts of each order of evenness.
  // A `present` subset guides the order of its column's levels. Candidates hold until the next scan.
  std::vector<Candidate>& Scan(Region* region, const Draft* const sides[2], double rate, int column,
                               const Rule* present, bool by_evenness);
  // The best cut near a rule's, to the code. With `densely`, it first looks closer at the whole column.
  std::vector<Candidate>& Zoom(Region* region, const Draft* tree, double rate, bool densely);

  const Rule* RuleOf(const Candidate& candidate);

 private:
  // One column's histograms: `[region][bin][statistic]`, with the missing values last.
  struct Cells {
    const int64_t* first;
    size_t stride;
    int column;
    Window window;
  };

  // The cuts after each of `n` bins of `order_`, from the one at `first`. Their leaves may wait at `scores`.
  struct Run {
    int column;
    Window window;
    int order, n_held, first, n, scores, cuts;
    bool missing_left;
    double prior;
  };

  void Begin(Region* region, const Draft* const sides[2], double rate, bool by_evenness);
  void CollectLeaves(const Region* region, const Draft* tree);
  const int64_t* Leaf(const Cells& cells, int leaf) const {
    return cells.first + (n_leaves_ == 2 ? 0 : leaf) * cells.stride;
  }
  void Plan(const Cells& cells, const Rule* present);
  void OrderByMeans(const Cells& cells, const int* levels, int n);
  bool OrderByFlipping(const Cells& cells, const int* levels, int n, const Rule& present);
  void PlanRun(const Cells& cells, int order, int n_held, bool missing_left, double prior);
  void ListLeaves(const Cells& cells, const Run& run);
  template <class Score>
  void ScoreLeaves(const Cells& cells, const Run& run, Score score);
  void ForbidWrongOrder(const Cells& cells, const Run& run);
  void Flush();

  const SearchTable& table_;
  const Sample& sample_;
  Drafts& drafts_;
  Passes& passes_;
  const int width_;
  const int64_t least_size_;
  const std::vector<int> starts_;
  Scores scores_;

  double rate_, unsplit_;
  bool by_evenness_, has_unsplit_;
  int n_leaves_, n_left_, unsplit_at_;
  Regions regions_;
  std::vector<int64_t> cells_, finer_, window_cells_, totals_, sizes_, moved_;
  std::vector<int> order_;
  std::vector<Run> runs_;
  size_t n_flushed_;
  std::vector<double> values_, keys_, means_;
  std::vector<int> tier_ends_;
  std::vector<Candidate> candidates_;
};

}  // namespace bcart::short_tree
