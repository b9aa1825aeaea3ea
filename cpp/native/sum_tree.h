// A proposed tree's sums, from either pass over the rows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "../tree/tree.h"

namespace bcart {

// Adds up the statistics of the rows that `each_row` lists, into one leaf of `sums`.
// `kStatistics` fixes their number at compile time, unless it is 0.
template <int kStatistics, class EachRow>
void AddRowsOfWidth(const PackedRows& table, EachRow each_row, const Sums& sums, int leaf) {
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
void AddRows(const PackedRows& table, EachRow each_row, const Sums& sums, int leaf) {
  switch (table.n_statistics) {
    case 2: return AddRowsOfWidth<2>(table, each_row, sums, leaf);
    case 3: return AddRowsOfWidth<3>(table, each_row, sums, leaf);
    case 4: return AddRowsOfWidth<4>(table, each_row, sums, leaf);
    default: return AddRowsOfWidth<0>(table, each_row, sums, leaf);
  }
}

// Leaves with enough rows may still weigh too little. A refusal leaves zeros.
inline Span IfHeavyEnough(const PackedRows& table, Span span, const Sums& sums) {
  if (table.min_rows == table.min_count ||
      *std::min_element(sums.values + span.first, sums.values + span.last + 1) >= table.min_count)
    return span;
  std::fill_n(sums.values, table.n_statistics * sums.padding, 0);
  return kNoLeaves;
}

// As `RowPass::Sum`.
template <class Pass>
Span SumSubtree(const PackedRows& table, const Tree tree, uint32_t node, const Sums old, int old_leaves, Pass pass,
                const Sums sums, uint32_t known) {
  const auto is_known = [=](int leaf) { return known && known >> leaf & 1; };
  const int n_statistics = table.n_statistics;
  const Span span = pass.Descend(tree, node);
  if (!pass.Divide(tree, node, span, known)) return kNoLeaves;
  // The largest leaf is never read: it has whatever the others leave of the node's old total.
  int largest = span.first;
  while (is_known(largest)) ++largest;
  for (int leaf = largest + 1; leaf <= span.last; ++leaf)
    largest = (pass.CountRows(leaf) > pass.CountRows(largest)) & !is_known(leaf) ? leaf : largest;
  const int old_last = span.last + old_leaves - tree.n_leaves;
  for (int statistic = 0; statistic < n_statistics; ++statistic) sums.At(statistic, largest) = 0;
  for (int leaf = span.first; leaf <= old_last; ++leaf)
    for (int statistic = 0; statistic < n_statistics; ++statistic)
      sums.At(statistic, largest) += old.At(statistic, leaf);
  for (int other = span.first; other < span.last; ++other) {
    const int leaf = other + (other >= largest);
    if (!is_known(leaf)) pass.SumLeaf(sums, leaf);
    for (int statistic = 0; statistic < n_statistics; ++statistic)
      sums.At(statistic, largest) -= sums.At(statistic, leaf);
  }
  return IfHeavyEnough(table, span, sums);
}

}  // namespace bcart
