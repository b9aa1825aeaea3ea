// Turns a tree's positions into a route: filters that rule out most rows, and links for the rest.
#pragma once

#include "operands.h"

namespace bcart::cuda {

// A link is a split's slot, or a leaf's index with this bit, or the end of a walk that has strayed.
constexpr uint32_t kLeaf = 0x8000;
constexpr uint32_t kElsewhere = 0xFFFF;

// A filter is the index of a bitset in `below`, and two flags.
constexpr uint32_t kRightSide = 1, kMissingLeft = 2, kFlagBits = 2;
constexpr uint32_t kEveryRow = kRightSide;  // the first bitset is empty
constexpr int kFiltersAtOnce = 4;

__device__ inline bool IsUnder(uint32_t position, uint32_t node) {
  return position >= node && position >> (__clz(node) - __clz(position)) == node;
}

__device__ inline bool AreInLine(uint32_t first, uint32_t second) {
  return IsUnder(first, second) || IsUnder(second, first);
}

// A node covers an interval of 32-bit numbers, which its children halve. So the splits' slots are
// in the order of their midpoints.
__device__ inline uint32_t Start(uint32_t position) { return position << __clz(position); }
__device__ inline uint32_t End(uint32_t position) { return Start(position) | ((1u << __clz(position)) - 1); }
__device__ inline uint32_t Midpoint(uint32_t position) { return (2 * position + 1) << (__clz(position) - 1); }

__device__ inline int SplitsUpTo(const Tree& tree, uint32_t point) {
  int low = 0, high = tree.n_leaves - 1;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (Midpoint(tree.positions[middle]) <= point) low = middle + 1;
    else high = middle;
  }
  return low;
}

__device__ inline uint32_t LinkTo(const Tree& tree, uint32_t position) {
  const int index = SplitsUpTo(tree, Midpoint(position) - 1);
  return index < tree.n_leaves - 1 && tree.positions[index] == position ? index : kLeaf | index;
}

// Keeps every row that takes the way to `node` at this depth, and some from the cut's own band.
__device__ inline uint32_t FilterFor(const Operands& operands, const Tree& tree, uint32_t node, int depth) {
  const int below = Depth(node) - depth;
  const uint32_t link = below > 0 ? LinkTo(tree, node >> below) : kElsewhere;
  if (link & kLeaf) return kEveryRow;
  const Rule rule = tree.RuleAt(link);
  if (rule.subset) return kEveryRow;
  const bool right = node >> (below - 1) & 1;
  const uint32_t width = operands.band_widths[rule.column];
  const uint32_t band = right ? (rule.cut + 1) / width : rule.cut / width + 1;
  return (rule.column * (kBands + 1) + band) << kFlagBits | rule.missing_left * kMissingLeft | right;
}

// One block writes a chain's route, and the sums of the leaves that have not changed.
__device__ inline void PlanRoute(const Operands& operands, int chain) {
  const Tree tree = operands.TreeOf(chain);
  const uint32_t node = operands.nodes[chain];
  const Route route = operands.RouteOf(chain);
  const Sums old = operands.SumsOf(chain, operands.old_sums), sums = operands.SumsOf(chain, operands.sums);
  const int first = node ? SplitsUpTo(tree, Start(node)) : 0;
  const int last = node ? SplitsUpTo(tree, End(node)) : tree.padding;
  const int lost_leaves = operands.old_leaf_counts[chain] - tree.n_leaves;
  for (int cell = threadIdx.x; cell < operands.n_statistics * tree.padding; cell += blockDim.x) {
    const int leaf = cell % tree.padding;
    const bool is_kept = leaf < first || (leaf > last && leaf < tree.n_leaves);
    sums.values[cell] = is_kept ? old.values[cell + (leaf > last ? lost_leaves : 0)] : 0;
  }
  if (!node) return;

  if (threadIdx.x == 0) route.FirstLeaf() = first, route.LastLeaf() = last;
  const int n_filters = (Depth(node) + kFiltersAtOnce - 1) & -kFiltersAtOnce;
  for (int depth = threadIdx.x; depth < n_filters; depth += blockDim.x)
    route.FilterAt(depth) = FilterFor(operands, tree, node, depth);
  for (int slot = threadIdx.x; slot < tree.n_leaves - 1; slot += blockDim.x) {
    const uint32_t position = tree.positions[slot];
    if (!AreInLine(position, node)) continue;
    const auto link = [&](uint32_t child) { return AreInLine(child, node) ? LinkTo(tree, child) : kElsewhere; };
    route.Children(slot) = link(2 * position) | link(2 * position + 1) << 16;
  }
}

// Of the 32 rows in one word, those that may be under `node`.
__device__ inline uint32_t Candidates(const Operands& operands, const Route& route, uint32_t node, int word) {
  const auto load = [&](int64_t bitset) { return operands.below[bitset * (operands.stride / 32) + word]; };
  uint32_t rows = ~0u;
  for (int first = 0; first < Depth(node) && rows; first += kFiltersAtOnce) {
#pragma unroll
    for (int depth = first; depth < first + kFiltersAtOnce; ++depth) {
      const uint32_t filter = route.FilterAt(depth), bitset = filter >> kFlagBits;
      uint32_t left = load(bitset);
      if (filter & kMissingLeft) left |= ~load(bitset / (kBands + 1) * (kBands + 1) + kBands);
      rows &= filter & kRightSide ? ~left : left;
    }
  }
  return rows;
}

// The link at which a row's walk from the root ends.
__device__ inline uint32_t Walk(const Operands& operands, const Tree& tree, const Route& route,
                                uint32_t link, uint32_t row) {
  while (!(link & kLeaf)) {
    const Rule rule = tree.RuleAt(link);
    const uint32_t children = route.Children(link);
    link = rule.GoesLeft(operands.codes[rule.column * operands.stride + row]) ? children & 0xFFFF : children >> 16;
  }
  return link;
}

}  // namespace bcart::cuda
