// Grows a group's graph and writes its choices, for _sampler/kernels/graph_move.py.
//
// No draw is kept from these steps, so they need not be the posterior's: they only find the parts of good trees.
#include "../../native/export.h"
#include "graph.h"
#include "race.h"

namespace bcart {
namespace {

// Shares of the steps: to cool the trees of warm chains, to walk from those of the race, and for each pass of walks
// from a graph's. The race's graph has two passes by itself, so that a new family can grow before it meets the old.
constexpr double kCoolingShare = 0.1, kRacedShare = 0.2, kOwnPassShare = 0.1, kPassShare = 0.25;
constexpr int kPasses = 2;
constexpr double kFromTheGroup = 0.25;  // of the walks in a pass over the whole graph
constexpr int kRacedWalk = 8, kWalk = 32;  // in looks, which come after two steps for each leaf
constexpr double kRacedTemperature = 2;    // A race's values are a few units off, so it gives its losers too.
constexpr double kLeastLookedAt = 0.5;     // Hotter trees would only crowd the graph.
// Visits tell kin what the posterior does. Those of other trees count for less, and so do old ones.
constexpr float kWarmVisit = 0.1, kRacedVisit = 0.25, kOldVisit = 0.9;
constexpr int kWorkInAStep = 60;  // A race's work of this much takes about as long.

// What both calls take first: a sweep's operands, of one chain, then a graph and its summary.
struct Operands {
  Operands(const Array* arrays, int64_t n_arrays, int leaf_kind, int instruction_set)
      : rest{{arrays, arrays + n_arrays}}, rows(MakeRowPass(rest, false, instruction_set)),
        sweep(Sweep::From(rest, leaf_kind)), list(SplitList::From(rest)), summary(*static_cast<Summary*>(rest.Next())) {
    sweep.likelihood.Prepare();
  }

  Arrays rest;
  const std::unique_ptr<RowPass> rows;
  Sweep sweep;
  const SplitList list;
  Summary& summary;
};

class Walker {
 public:
  Walker(const Operands& in, int instruction_set)
      : chain(in.sweep, 0, *in.sweep.streams, *in.rows, instruction_set), randoms{~*in.sweep.streams},
        space_(in.sweep.space), leaf_(chain.tree), spare_(chain.tree), held_(chain.tree) {}

  // Parts of allowed trees can make one that is too large or too deep.
  void Try(const Draft& tree) {
    held_.tree.Take(chain.tree);
    if (chain.Become(tree) && chain.LogWeight() == -INFINITY) chain.Become(held_.tree);
  }
  void Try(const Choices& choices) {
    if (Redrawing(space_, choices, leaf_.tree, spare_.tree, randoms).is_whole) Try(spare_.tree);
  }
  template <bool kIsNormal>
  void Try(Race<kIsNormal>& race) {
    spare_.tree.Take(leaf_.tree);
    if (race.Draw(spare_.tree, kRacedTemperature)) Try(spare_.tree);
  }

  // It cools from a beta to 1, and returns its steps.
  int64_t Walk(RowSetGraph& graph, int n_looks, float visits = 1, double beta = 1) {
    for (int look = 0; look < n_looks; ++look) {
      const double now = std::min(1., beta + (1 - beta) * 1.2 * look / n_looks);
      chain.Step(steps_between_looks, now);
      if (now > kLeastLookedAt) graph.Add(chain.tree, now < 1 ? kWarmVisit : visits);
    }
    return int64_t{n_looks} * steps_between_looks;
  }

  // Walks from the trees of a summed graph, or now and then from others, and sums it anew.
  void Pass(RowSetGraph& graph, int64_t steps, const Draft& others, int n_others) {
    const std::vector<uint32_t> written = graph.Write();
    for (; steps > 0; steps -= Walk(graph, kWalk))
      if (n_others && randoms.Uniform() < kFromTheGroup) Try(others.Nth(UniformIndex(randoms.Word(), n_others)));
      else Try(Choices{written.data(), others.words});
    graph.Sum();
  }

  Chain chain;
  Counter randoms;
  int steps_between_looks = 0;

 private:
  const RuleSpace& space_;
  const SpareTree leaf_, spare_, held_;
};

template <bool kIsNormal>
void WalkFromARace(const Operands& in, Walker& walker, RowSetGraph& graph, int64_t race_steps, int64_t steps,
                   const Flag& is_cancelled) {
  Race<kIsNormal> race(in.sweep, graph.row_sets(), in.rows->table, graph.AtTheMeanTree(), walker.randoms);
  race.Run(kWorkInAStep * race_steps, is_cancelled);
  while (steps > 0 && !is_cancelled) walker.Try(race), steps -= walker.Walk(graph, kRacedWalk, kRacedVisit);
}

}  // namespace

// Then come the betas of the group's trees, those trees, room for a new list and for some of its trees, and for the
// log of the weight that the race found by itself. It updates the summary, and returns the new list's length.
BCART_EXPORT int bcart_explore(const Array* arrays, int64_t n_arrays, int64_t leaf_kind, int64_t instruction_set,
                               int64_t steps, int64_t race_steps, const Flag* is_cancelled) {
  Operands in(arrays, n_arrays, leaf_kind, instruction_set);
  const int n_starts = in.rest.Peek().size;
  const double* betas = in.rest.Next();
  const Draft starts = Draft::From(in.rest);
  const SplitList new_list = SplitList::From(in.rest);
  const int n_ends = in.rest.Peek(3).size;
  const Draft ends = Draft::From(in.rest);
  double* raced_log_total = in.rest.Next();

  Walker walker(in, instruction_set);
  const int n_cold = std::count(betas, betas + n_starts, 1.);
  const bool is_first = !in.summary.leaves;
  for (int index = 0; index < n_starts && is_first; ++index) {
    if (betas[index] < 1) continue;
    walker.Try(starts.Nth(index));
    in.summary.leaves += 1. * *walker.chain.tree.leaf_count / n_cold;
    const Terms terms = in.sweep.likelihood.Over(walker.chain.sums, {0, walker.chain.tree.Splits()});
    in.summary.explained += terms.explained / n_cold;
  }
  RowSetGraph graph(in.sweep, in.rows->table, in.summary);
  walker.steps_between_looks = 2 * std::max(8, graph.AtTheMeanTree().size);
  if (race_steps) {
    const auto walk = leaf_kind == kSharedVariance ? WalkFromARace<true> : WalkFromARace<false>;
    walk(in, walker, graph, race_steps, kRacedShare * steps, *is_cancelled);
    graph.Sum();
    for (int pass = 0; pass < kPasses && !*is_cancelled; ++pass) walker.Pass(graph, kOwnPassShare * steps, starts, 0);
    *raced_log_total = graph.summary().log_total;
  }

  graph.AddListed(in.list, kOldVisit);
  const int cooling_looks = kCoolingShare * steps / std::max(1, n_starts - n_cold) / walker.steps_between_looks;
  for (int index = 0; index < n_starts; ++index) {
    graph.Add(starts.Nth(index), betas[index] < 1 ? kWarmVisit : 1);
    if (betas[index] < 1) walker.Try(starts.Nth(index)), walker.Walk(graph, cooling_looks, kRacedVisit, betas[index]);
  }
  graph.Sum();
  for (int pass = 0; pass < kPasses && steps && !*is_cancelled; ++pass)
    walker.Pass(graph, kPassShare * steps, starts, n_starts);
  if (n_ends) {
    const std::vector<uint32_t> written = graph.Write();
    for (int index = 0; index < n_ends; ++index) {
      walker.Try(Choices{written.data(), ends.words});
      walker.chain.Step(kRacedWalk * walker.steps_between_looks), ends.Nth(index).Take(walker.chain.tree);
    }
  }
  in.summary = graph.summary();
  return graph.List(new_list);
}

// Then comes room for the choices. Returns whether they fit.
BCART_EXPORT int bcart_write_choices(const Array* arrays, int64_t n_arrays, int64_t leaf_kind,
                                     int64_t instruction_set) {
  Operands in(arrays, n_arrays, leaf_kind, instruction_set);
  const Array room = in.rest.Next();
  RowSetGraph graph(in.sweep, in.rows->table, in.summary);
  graph.AddListed(in.list, 1), graph.Sum(room.size);
  const std::vector<uint32_t> written = graph.Write();
  if (int64_t(written.size()) > room.size) return false;
  return std::copy(written.begin(), written.end(), static_cast<uint32_t*>(room)), true;
}

}  // namespace bcart
