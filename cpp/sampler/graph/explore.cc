// Grows a group's graph, for _sampler/kernels/graph_move.py.
//
// No draw is kept from these steps, so they need not be the posterior's: they only find the parts of good trees.
#include "../../native/export.h"
#include "graph.h"
#include "race.h"

namespace bcart {
namespace {

constexpr double kCoolingShare = 0.15;  // of the steps, for the trees of warm chains
// Each pass sums the graph anew. The first ones favour its rarer trees, whose best parts may still be missing.
constexpr double kFlattenings[] = {3, 3, 0.5, 0.5, 0.5};
// A walk starts from a tree of the graph's, or else from one of the group's, and cools from a random beta.
constexpr double kFromTheGroup = 0.25, kLeastBeta = 0.6;
constexpr double kLeastLookedAt = 0.5;  // Hotter trees would only crowd the graph.
constexpr int kColdWalk = 256, kStepsBetweenLooks = 32;
// Or it melts all subtrees of at most so many leaves, and they form anew under splits that stay as they are.
constexpr double kMeltingShare = 0.4, kMeltingBeta = 0.15;
constexpr int kFewestMelted = 4, kMostMelted = 24, kMeltingSteps = 30;  // for each leaf, times that most

// Refuses any change to some splits.
class FreezingPass : public RowPass {
 public:
  explicit FreezingPass(std::unique_ptr<RowPass> rows) : rows_(std::move(rows)) { table = rows_->table; }

  // Those with more than so many leaves under them.
  void Freeze(const Draft& tree, int n_leaves) {
    frozen_.clear();
    for (int slot = 0; slot < tree.Splits(); ++slot)
      if (const Split split = tree.SplitAt(slot); split.last - split.first >= n_leaves) frozen_.push_back(split.root);
  }
  void Thaw() { frozen_.clear(); }

  Span Sum(int64_t chain, const Tree& tree, uint32_t node, const Sums& old, int old_leaves, const Sums& sums,
           uint32_t known) override {
    if (std::count(frozen_.begin(), frozen_.end(), node)) return kNoLeaves;
    return rows_->Sum(chain, tree, node, old, old_leaves, sums, known);
  }

 private:
  const std::unique_ptr<RowPass> rows_;
  std::vector<uint32_t> frozen_;
};

// Parts of allowed trees can make one that is too large or too deep.
void Try(Chain& chain, const Draft& tree) {
  const SpareTree held(tree);
  held.tree.Take(chain.tree);
  if (chain.Become(tree) && chain.LogWeight() == -INFINITY) chain.Become(held.tree);
}

// From a beta to 1.
void Cool(Chain& chain, RowSetGraph& graph, double beta, int steps, float visits = 1) {
  static const int kStepsBetweenLooks = Knob("LOOK", 64);
  const int n_looks = steps / kStepsBetweenLooks;
  for (int look = 0; look < n_looks; ++look) {
    const double now = std::min(1., beta + (1 - beta) * 1.2 * look / n_looks);
    chain.Step(kStepsBetweenLooks, now);
    static const float kWarm = Knob("WARM", 0.1);
    if (now > kLeastLookedAt) graph.Add(chain, now < 1 ? kWarm : visits);
  }
}

template <bool kIsNormal>
void WalkFromARace(const Sweep& sweep, const PackedRows& table, Chain& chain, RowSetGraph& graph, Counter& randoms,
                   int64_t race_steps, int64_t steps) {
  if (Knob("SLOPE", 0)) {
    Tangent t(sweep, Knob("K", 37), 0); t.slope = Knob("SLOPE", 0); t.price += Knob("PRICE", 0); double sum[8] = {};
    for (int seed = 0; seed < Knob("N", 4); ++seed) { Counter r{uint64_t(seed + Knob("SEED", 0))};
    Race<kIsNormal> race(sweep, graph.row_sets(), table, t, r); auto t0 = clock(); int i = 0;
    for (double w = 50; w <= Knob("W", 400); w *= 2) race.Run(w * 1e6), printf("%.1f ", race.Value()), sum[i++] += race.Value() / Knob("N", 4);
    printf("h%d %.1fs ", race.heat_, (clock() - t0) / 1e6); race.Print(1, Knob("DD", 3)); puts(""); }
    for (double s : sum) if (s) printf("%.1f ", s); puts("mean");
    exit(0);
  }
  Race<kIsNormal> race(sweep, graph.row_sets(), table, graph.AtTheMeanTree(), randoms);
  const SpareTree leaf(chain.tree), drawn(chain.tree);
  race.Run(race_steps * Knob("WORK", 90) * Knob("ALONE", 0.6));
  const std::vector<uint32_t> written = graph.Write();
  for (int count = 0; count < 32; ++count)
    if (Redrawing(sweep.space, {written.data(), chain.tree.words}, leaf.tree, drawn.tree, randoms).is_whole) race.Adopt(drawn.tree);
  race.Run(race_steps * Knob("WORK", 90));
  if (Knob("V", 0) > 1) printf("  race t %.1f work %.0fM size %zuk heat %d value %.1f slope %.4f\n", clock() / 1e6, race.work() / 1e6, race.size() / 1000, race.heat_, race.Value(), graph.AtTheMeanTree().slope);
  if (Knob("D", 0)) race.Print(1, Knob("D", 0)), puts("");
  const int walk = Knob("WALK", 512);
  for (int64_t left = steps; left > 0; left -= walk) {
    drawn.tree.Take(leaf.tree);
    if (race.Draw(drawn.tree, Knob("TEMP", 2))) Try(chain, drawn.tree);
    if (getenv("FILE") && race_steps > 1e6) { static FILE* f = fopen(getenv("FILE"), "wb"); const SpareTree copy(chain.tree); copy.tree.Take(chain.tree); fwrite(copy.slots.data(), 4, copy.slots.size(), f), fwrite(&copy.leaf_count, 4, 1, f), fflush(f); }
    graph.Add(chain, 0.25), Cool(chain, graph, 1, walk, 0.25);
  }
  graph.Sum();
  graph.Show("raced");
}

}  // namespace

// `arrays` are a sweep's, of one chain, then the betas of the group's trees and those trees, its graph's list, and
// room for a new list and for the choices. With no room for the choices it writes the list, and returns its length.
// Otherwise -1 says that they did not fit.
BCART_EXPORT int bcart_explore(const Array* arrays, int64_t n_arrays, int64_t leaf_kind, int64_t instruction_set,
                               int64_t steps, int64_t race_steps) {
  Arrays in{{arrays, arrays + n_arrays}};
  FreezingPass rows(MakeRowPass(in, false, instruction_set));
  Sweep sweep = Sweep::From(in, leaf_kind);
  sweep.likelihood.Prepare();
  const int n_starts = in.Peek().size;
  const double* betas = in.Next();
  const int n_warm = n_starts - std::count(betas, betas + n_starts, 1.);
  const Draft starts = Draft::From(in);
  const SplitList old_list = SplitList::From(in), new_list = SplitList::From(in);
  const Array table = in.Next();
  Chain chain(sweep, 0, *sweep.streams, rows, instruction_set);
  RowSetGraph graph(sweep, rows.table);
  graph.AddListed(old_list);
  if (steps) graph.Fade(0.8);
  for (int index = 0; index < n_starts; ++index) {
    Try(chain, starts.Nth(index)), graph.Add(chain);
    if (betas[index] < 1) Cool(chain, graph, betas[index], kCoolingShare * steps / n_warm);
  }
  graph.Sum();

  const SpareTree leaf(chain.tree), drawn(chain.tree);
  Counter randoms{~*sweep.streams + uint64_t(Knob("SEED", 0))};
  if (steps) graph.Show("start");
  if (race_steps) {
    const auto walk = leaf_kind == kSharedVariance ? WalkFromARace<true> : WalkFromARace<false>;
    if (!Knob("CAL", 0)) graph.Sum();
    for (int turn = 0; turn < Knob("CAL", 0); ++turn) walk(sweep, rows.table, chain, graph, randoms, 400000, steps / 100), graph.Sum();
    if (Knob("LOAD", 0)) {
      FILE* f = fopen(getenv("FILE"), "rb"); const int walk = Knob("WALK", 512);
      for (int64_t left = steps * Knob("RSHARE", 0.4); left > 0; left -= walk) {
        if (fread(const_cast<uint32_t*>(drawn.slots.data()), 4, drawn.slots.size(), f) < drawn.slots.size()) { rewind(f); continue; }
        if (fread(drawn.tree.leaf_count, 4, 1, f)) Try(chain, drawn.tree), graph.Add(chain), Cool(chain, graph, 1, walk);
      }
      graph.Fade(Knob("RV", 0.25)), graph.Sum(), graph.Resum(), graph.Resum(), graph.Show("loaded");
    } else
    walk(sweep, rows.table, chain, graph, randoms, race_steps, steps * Knob("RSHARE", 0.4));
    steps *= 1 - Knob("RSHARE", 0.4);
  }
  for (const double flattening : kFlattenings) {
    if (!steps) break;
    const std::vector<uint32_t> written = graph.Write(Knob("FLAT", 0));
    const Choices choices{written.data(), chain.tree.words};
    const int64_t of_pass = steps / std::size(kFlattenings);
    for (int64_t left = Knob("MELT", 0) * of_pass; left > 0;) {
      if (Redrawing(sweep.space, choices, leaf.tree, drawn.tree, randoms).is_whole) Try(chain, drawn.tree);
      const int melted = kFewestMelted * std::pow(double(kMostMelted) / kFewestMelted, randoms.Uniform());
      const int length = kMeltingSteps * melted * *chain.tree.leaf_count;
      rows.Freeze(chain.tree, melted), Cool(chain, graph, kMeltingBeta, length), rows.Thaw(), left -= length;
    }
    for (int64_t left = (1 - kCoolingShare - Knob("MELT", 0)) * of_pass; left > 0;) {
      if (randoms.Uniform() < Knob("GROUP", kFromTheGroup)) Try(chain, starts.Nth(UniformIndex(randoms.Word(), n_starts)));
      else if (Redrawing(sweep.space, choices, leaf.tree, drawn.tree, randoms).is_whole) Try(chain, drawn.tree);
      const double beta = std::pow(Knob("BETA", 1), randoms.Uniform());
      const int length = Knob("CW", 2048) / (beta * beta);
      Cool(chain, graph, beta, length), left -= length;
    }
    graph.Sum();
    graph.Fade(Knob("FADE", 1));
    graph.Show("pass");
  }
  if (steps) graph.Show("end", 1);
  if (Knob("SHOWX", 0)) { int shown = 0; for (int i = 0; i < 20000 && shown < 12; ++i) { chain.Step(500); if (chain.tree.RuleAt(chain.tree.TopOf({{0, chain.tree.Splits()}, 1}).slot).Column() == 0 || i % 40) continue; ++shown;
    auto pr = [&](auto pr, Subtree s, int d) -> void { if (s.first == s.last || !d) { printf("%d", s.last - s.first + 1); return; } auto t = chain.tree.TopOf(s); printf("(x%d:%d ", chain.tree.RuleAt(t.slot).Column(), chain.tree.RuleAt(t.slot).Cut()); pr(pr, t.Side(0), d - 1); printf(" "); pr(pr, t.Side(1), d - 1); printf(")"); };
    printf("%d ", i); pr(pr, {{0, chain.tree.Splits()}, 1}, 3); printf(" %.1f\n", chain.LogWeight()); } }
  if (Knob("TEST", 0)) {
    graph.Resum();
    const auto written = graph.Write(); const Choices choices{written.data(), chain.tree.words}; const SpareTree held(chain.tree);
    long n = 0, whole = 0, taken = 0, fresh = 0, valid = 0; double s1 = 0, s2 = 0, q1 = 0, q2 = 0, longest = 0, roots[32] = {}; auto t0 = clock(); long since = 0;
    for (int rep = 0; rep < 8; ++rep) {
      do Redrawing(sweep.space, choices, leaf.tree, drawn.tree, randoms); while (!chain.Become(drawn.tree));
      chain.Step(4000); since = 0;
      for (int i = 0; i < Knob("TEST", 0) * 1000; ++i) {
        chain.Step(64); held.tree.Take(chain.tree); const double before = chain.LogWeight(); ++n, ++since;
        roots[chain.tree.RuleAt(chain.tree.TopOf({{0, chain.tree.Splits()}, 1}).slot).Column()]++;
        const Redrawing r(sweep.space, choices, chain.tree, drawn.tree, randoms);
        if (!r.kept) { const double w = before - r.back_.Log() - graph.LogTotal(); ++whole, s1 += w, s2 += w * w; }
        if (!r.is_whole || !chain.Become(drawn.tree)) continue;
        if (!r.kept) { const double w = chain.LogWeight() - r.forth_.Log() - graph.LogTotal(); ++valid, q1 += w, q2 += w * w; }
        if (!(std::log(randoms.Uniform()) < chain.LogWeight() - before + r.LogHastings())) chain.Become(held.tree);
        else if (!r.kept) ++taken, fresh += since > 16, longest += 1. * since * since, since = 0;
      }
      longest += 1. * since * since;
    }
    printf("  table %zuk whole %.3f valid %.2f taken %.4f fresh %.4f stay %.0f  logw pi %.1f sd %.1f  q %.1f sd %.1f  %.0f us roots", written.size() / 5000, 1. * whole / n, 1. * valid / whole, 1. * taken / n, 1. * fresh / n, longest / n, s1 / whole, std::sqrt(s2 / whole - s1 * s1 / whole / whole), q1 / valid, std::sqrt(q2 / valid - q1 * q1 / valid / valid), 1. * (clock() - t0) / n);
    for (int c = 0; c < 32; ++c) if (roots[c]) printf(" %d:%.3f", c, roots[c] / n); puts("");
  }
  if (Knob("D", 0)) { const auto written = graph.Write(); for (int i = 0; i < 3; ++i) { Redrawing(sweep.space, {written.data(), chain.tree.words}, leaf.tree, drawn.tree, randoms); Try(chain, drawn.tree);
    auto pr = [&](auto pr, Subtree s) -> void { if (s.first == s.last) { printf("%ld", chain.sums.At(0, s.first)); return; } auto t = chain.tree.TopOf(s); printf("(x%d:%d ", chain.tree.RuleAt(t.slot).Column(), chain.tree.RuleAt(t.slot).Cut()); pr(pr, t.Side(0)); printf(" "); pr(pr, t.Side(1)); printf(")"); };
    pr(pr, {{0, chain.tree.Splits()}, 1}); printf(" %.1f\n", chain.LogWeight()); } }
  if (!table.size) return graph.List(new_list);
  graph.Sum();  // The first was at one tree's size and fit, and this is at the mean tree's.
  const std::vector<uint32_t> written = graph.Write();
  if (int64_t(written.size()) > table.size) return -1;
  std::copy(written.begin(), written.end(), static_cast<uint32_t*>(table));
  return 0;
}

}  // namespace bcart
