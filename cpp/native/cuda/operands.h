// What one call of the CUDA row pass reads and writes, and each chain's part of it.
#pragma once

#include <cstdint>

#include "../../sampler/sweep/draft.h"

namespace bcart::cuda {

// As in _native/cuda.py.
constexpr int kBands = 32;       // a column's bins are grouped into so many
constexpr int kRouteWords = 34;  // and one more for each slot

// How a chain's rows reach the leaves under its changed node.
struct Route {
  uint32_t* words;

  __device__ uint32_t& FirstLeaf() const { return words[0]; }
  __device__ uint32_t& LastLeaf() const { return words[1]; }
  __device__ uint32_t& FilterAt(int depth) const { return words[2 + depth]; }
  __device__ uint32_t& Children(int slot) const { return words[kRouteWords + slot]; }
};

struct Operands {
  const uint16_t* codes;       // [column][stride]
  const int64_t* statistics;   // [row][statistic]
  const int64_t* limits;       // the row count, and a leaf's least weight
  const int32_t* band_widths;  // [column]
  const uint32_t* below;       // [column][kBands + 1][stride / 32]: the rows in the bands before
  int64_t stride;
  int n_statistics;

  int n_chains;
  Tree trees;  // those of all chains, one after another
  const int32_t* leaf_counts;
  uint32_t* nodes;
  const int32_t* old_leaf_counts;
  int64_t* old_sums;
  int64_t* sums;
  uint32_t* routes;

  // Takes `table_operands` of _native/calls.py.
  static Operands OfTable(Arrays& in) {
    const Array codes = in.Next(), statistics = in.Next(), categorical = in.Next();
    Operands operands{codes, statistics, in.Next(), in.Next(), in.Next(), codes.last_axis, int(statistics.last_axis)};
    operands.trees.categorical = categorical;
    return operands;
  }

  void SetProposals(const Draft& proposed, const Array& changed_nodes) {
    trees = {proposed.positions, proposed.tests, proposed.subsets, proposed.words, proposed.padding, 0,
             trees.categorical};
    leaf_counts = proposed.leaf_count, nodes = changed_nodes, n_chains = changed_nodes.size;
  }

  // In the order of `propose` in _native/cuda.py.
  static Operands From(Arrays& in) {
    Operands operands = OfTable(in);
    const Draft proposed = Draft::From(in);
    operands.SetProposals(proposed, in.Next());
    operands.old_leaf_counts = in.Next(), operands.old_sums = in.Next();
    operands.sums = in.Next(), operands.routes = in.Next();
    return operands;
  }

  __device__ Tree TreeOf(int64_t chain) const {
    Tree tree = trees;
    tree.positions += chain * tree.padding;
    tree.tests += chain * tree.padding;
    tree.subsets += chain * tree.padding * tree.subset_words;
    tree.n_leaves = leaf_counts[chain];
    return tree;
  }
  __device__ Sums SumsOf(int64_t chain, int64_t* all) const {
    return {all + chain * n_statistics * trees.padding, trees.padding};
  }
  __device__ Route RouteOf(int64_t chain) const {
    return {routes + chain * (kRouteWords + trees.padding)};
  }
};

}  // namespace bcart::cuda
