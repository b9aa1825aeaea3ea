// A sweep of local moves on a CPU.
#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "../native/instruction_sets.h"
#include "sweep/run.h"

namespace bcart {
namespace {

constexpr int64_t kMostTabulated = 1 << 14;

// With whole weights, the scores of class counts are looked up. A thread keeps its last table.
void Tabulate(Likelihood& likelihood, int64_t most_weight) {
  const double* units = likelihood.units;
  if (likelihood.kind != kClasses || std::count(units, units + likelihood.n_statistics, 1.) < likelihood.n_statistics)
    return;
  thread_local std::array<double, 3> settings;
  thread_local std::vector<double> table;
  const std::array<double, 3> wanted{likelihood.constants[kPlugIn], likelihood.constants[kConcentration],
                                     double(likelihood.n_statistics)};
  if (wanted != settings) settings = wanted, table.clear();
  likelihood.n_tabulated = std::min(most_weight + 1, kMostTabulated);
  for (int64_t count = table.size() / 2; count < likelihood.n_tabulated; ++count)
    table.insert(table.end(), {likelihood.OfClass(count), likelihood.OfLeaf(count)});
  likelihood.tabulated = table.data();
}

// `kIsPlain` tells the compiler that rules have no subsets, and rows two statistics.
template <bool kIsPlain>
void SweepChains(Sweep sweep, RowPass& rows) {
  if (kIsPlain) sweep.trees.words = 0, sweep.likelihood.n_statistics = 2;
  const int padding = sweep.trees.padding, words = sweep.trees.words;
  std::vector<uint32_t> slots((2 + words) * padding);
  std::vector<int64_t> values(sweep.likelihood.n_statistics * padding);
  int32_t leaf_count = 0;
  const Draft proposed{slots.data(), slots.data() + padding, slots.data() + 2 * padding, &leaf_count, padding, words};
  const Sums proposed_sums{values.data(), padding};
  for (int chain = 0; chain < sweep.n_chains; ++chain) {
    Progress progress;
    const Metropolis steps(sweep, sweep.likelihood, chain, proposed, proposed_sums, progress);
    for (steps.Start(); steps.NextStep();) {
      const uint32_t node = steps.Propose();
      if (!node) continue;
      const Span span = progress.proposal.changed;
      const int old_leaves = *steps.tree.leaf_count;
      const auto tree = [&] { return proposed.Fixed(rows.table.categorical); };
      if (span.first == span.last && !rows.groupings.order) steps.MergeSums();
      else if (rows.Sum(chain, tree(), node, Sums(steps.sums), old_leaves, Sums(proposed_sums)).last < 0) continue;
      if (steps.Decide() && rows.groupings.order) rows.Commit(chain, tree(), span, old_leaves);
    }
    steps.Finish();
  }
}

}  // namespace

void RunSweep(Sweep sweep, RowPass& rows, int instruction_set) {
  sweep.likelihood.Prepare();
  Tabulate(sweep.likelihood, std::accumulate(sweep.sums, sweep.sums + sweep.trees.padding, int64_t{0}));
  ChooseOps(instruction_set, [&](auto ops) {
    if (!sweep.trees.words && sweep.likelihood.n_statistics == 2) RunWith(ops, [&] { SweepChains<true>(sweep, rows); });
    else RunWith(ops, [&] { SweepChains<false>(sweep, rows); });
  });
}

}  // namespace bcart
