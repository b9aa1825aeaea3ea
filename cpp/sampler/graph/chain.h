// One chain of a sweep, which can make any number of local moves, or take a whole new tree.
#pragma once

#include <vector>

#include "../sweep/run.h"

namespace bcart {

// Memory for one tree, which starts as a leaf.
struct SpareTree {
  explicit SpareTree(const Draft& like) : slots((2 + like.words) * like.padding), tree(like) {
    tree.positions = slots.data(), tree.tests = tree.positions + like.padding;
    tree.subsets = tree.tests + like.padding, tree.leaf_count = &leaf_count;
  }
  SpareTree(const SpareTree&) = delete;

  std::vector<uint32_t> slots;
  int32_t leaf_count = 1;
  Draft tree;
};

// The row pass must be one that keeps nothing of a chain.
class Chain {
 public:
  Chain(const Sweep& all, int index, uint64_t stream, RowPass& rows, int instruction_set)
      : tree(all.trees.Nth(index)), sums(all.SumsOf(index, all.sums)), own_(all), rows_(rows),
        instruction_set_(instruction_set), stream_(stream), end_(stream >> 32) {
    own_.learned = all.learned.Nth(index / all.chains_per_table, tree.words);
    own_.pairs = all.pairs.Nth(index / all.chains_per_table, all.n_columns);
    own_.n_chains = 1, own_.trees = tree, own_.sums = sums.values;
    own_.first_steps = &first_step_, own_.ends = &end_, own_.betas = &beta_, own_.streams = &stream_;
    own_.log_priors += index, own_.log_likelihoods += index, own_.lacked_room += index;
  }
  Chain(const Chain&) = delete;

  void Step(int count, double beta = 1) {
    first_step_ = end_, end_ += count, beta_ = beta;
    RunSweep(own_, rows_, instruction_set_);
  }

  // Unless a leaf would be too light.
  bool Become(const Draft& other) {
    new_sums_.assign(own_.likelihood.n_statistics * tree.padding, 0);
    const Tree fixed = other.Fixed(rows_.table.categorical);
    if (rows_.Sum(0, fixed, 1, sums, *tree.leaf_count, {new_sums_.data(), tree.padding}).last < 0) return false;
    std::copy(new_sums_.begin(), new_sums_.end(), sums.values);
    tree.Take(other);
    Step(0);  // This scores it.
    return true;
  }

  double LogWeight() const { return *own_.log_priors + *own_.log_likelihoods; }

  const Draft tree;
  const Sums sums;

 private:
  Sweep own_;
  RowPass& rows_;
  const int instruction_set_;
  const uint64_t stream_;
  int64_t first_step_ = 0, end_;  // It starts anywhere in the schedule of moves.
  double beta_ = 1;
  std::vector<int64_t> new_sums_;
};

}  // namespace bcart
