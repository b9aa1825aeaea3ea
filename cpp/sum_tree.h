// A proposed tree's sums, from either pass over the rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "tree.h"

namespace bcart {

// Adds up the statistics of the rows that `each_row` lists, into one leaf of `sums`.
// `kStatistics` fixes their number at compile time, unless it is 0.
template <int kStatistics, class EachRow>
void AddRowsOfWidth(const Rows& table, EachRow each_row, const Sums& sums, int leaf) {
  constexpr int kAtOnce = kStatistics ? kStatistics : 256;
  const int n_statistics = kStatistics ? kStatistics : table.n_statistics;
  for (int first = 0; first < n_statistics; first += kAtOnce) {
    const int width = std::min(kAtOnce, n_statistics - first);
    int64_t totals[kAtOnce];
    std::fill_n(totals, width, 0);
    each_row([&](int64_t row) {
      const int64_t* __restrict values = table.statistics + row * n_statistics + first;
      for (int index = 0; index < width; ++index) totals[index] += values[index];
    });
    for (int index = 0; index < width; ++index) sums.At(first + index, leaf) = totals[index];
  }
}

template <class EachRow>
void AddRows(const Rows& table, EachRow each_row, const Sums& sums, int leaf) {
  switch (table.n_statistics) {
    case 2: return AddRowsOfWidth<2>(table, each_row, sums, leaf);
    case 3: return AddRowsOfWidth<3>(table, each_row, sums, leaf);
    case 4: return AddRowsOfWidth<4>(table, each_row, sums, leaf);
    default: return AddRowsOfWidth<0>(table, each_row, sums, leaf);
  }
}

// Fills in `sums` for a tree that differs from the old one under `node`, if it is allowed.
template <class Pass>
void SumTree(const Rows& table, const Tree& tree, uint32_t node, const Sums& old, int old_leaves,
             Pass pass, const Sums& sums) {
  const Span span = pass.Descend(tree, node);
  if (!pass.Divide(tree, node, span)) return;
  // The largest leaf is never read: it has whatever the others leave of the node's old total.
  int largest = span.first;
  for (int leaf = span.first + 1; leaf <= span.last; ++leaf)
    largest = pass.CountRows(leaf) > pass.CountRows(largest) ? leaf : largest;
  for (int leaf = span.first; leaf < span.last; ++leaf) pass.SumLeaf(sums, leaf + (leaf >= largest));
  const int old_last = span.last + old_leaves - tree.n_leaves;
  for (int statistic = 0; statistic < table.n_statistics; ++statistic) {
    int64_t* before = &old.At(statistic, 0);
    int64_t* after = &sums.At(statistic, 0);
    after[largest] = std::accumulate(before + span.first, before + old_last + 1, int64_t{0}) -
                     std::accumulate(after + span.first, after + span.last + 1, int64_t{0});
    std::copy(before, before + span.first, after);
    std::copy(before + old_last + 1, before + old_leaves, after + span.last + 1);
  }
  // Dividing the rows checked their number. Their weight may still fall short.
  if (table.min_rows < table.min_count &&
      *std::min_element(sums.values + span.first, sums.values + span.last + 1) < table.min_count)
    std::fill_n(sums.values, table.n_statistics * sums.padding, 0);
}

}  // namespace bcart
