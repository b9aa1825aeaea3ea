// A sweep of local moves, but for the row pass, which comes between `Propose` and `Decide`.
#pragma once

#include "constraints.h"
#include "likelihood.h"
#include "moves.h"

namespace bcart {

// What one call reads and changes. Chains come in blocks, and each block has its own steps. Blocks
// may also have their own tables for the informed moves.
struct Sweep {
  static constexpr int kChangedArrays = 8;  // from `trees` on

  RuleSpace space;
  const double *by_leaves, *by_split_depth;
  Likelihood likelihood;
  const int32_t* schedule;
  Constraints constraints;
  RuleProposal learned;
  ColumnPairs pairs;
  const int64_t *first_steps, *ends;
  const double* betas;
  const uint64_t* streams;
  Draft trees;
  int64_t* sums;
  double *log_priors, *log_likelihoods;
  bool* lacked_room;
  int n_columns, schedule_length, n_chains, chains_per_table, chains_per_block;

  // In the order of _sampler/kernels/compiled_moves.py.
  static Sweep From(Arrays& in, int leaf_kind) {
    Sweep sweep;
    sweep.n_columns = in.Peek().size;
    sweep.space = RuleSpace::From(in);
    sweep.by_leaves = in.Next(), sweep.by_split_depth = in.Next();
    sweep.likelihood = {leaf_kind, int(in.Peek().size), in.Next(), in.Next()};
    sweep.schedule_length = in.Peek().size, sweep.schedule = in.Next();
    sweep.constraints = Constraints::From(in);
    sweep.pairs = ColumnPairs::From(in);
    const int n_tables = in.Peek().size / RuleProposal::kSlots;
    sweep.learned = RuleProposal::From(in);
    const int n_blocks = in.Peek().size;
    sweep.first_steps = in.Next(), sweep.ends = in.Next();
    sweep.n_chains = in.Peek().size;
    sweep.chains_per_table = sweep.n_chains / n_tables, sweep.chains_per_block = sweep.n_chains / n_blocks;
    sweep.betas = in.Next(), sweep.streams = in.Next();
    sweep.trees = Draft::From(in), sweep.sums = in.Next();
    sweep.log_priors = in.Next(), sweep.log_likelihoods = in.Next(), sweep.lacked_room = in.Next();
    return sweep;
  }

  BCART_ALSO_ON_GPU Sums SumsOf(int64_t chain, int64_t* all) const {
    return {all + chain * likelihood.n_statistics * trees.padding, trees.padding};
  }
};

// All that a chain remembers between two turns of the row pass.
struct Progress {
  int64_t step, end;
  Randoms randoms;
  double explained, prior_rise;
  Proposal proposal;
};

class Metropolis {
 public:
  // `proposed` and `proposed_sums` are scratch. The first must hold a tree, or zeros.
  BCART_ALSO_ON_GPU Metropolis(const Sweep& sweep, const Likelihood& likelihood, int chain, const Draft& proposed,
                               const Sums& proposed_sums, Progress& progress)
      : tree(sweep.trees.Nth(chain)), sums(sweep.SumsOf(chain, sweep.sums)), sweep_(sweep), likelihood_(likelihood),
        chain_(chain), learned_(sweep.learned.Nth(chain / sweep.chains_per_table, tree.words)),
        pairs_(sweep.pairs.Nth(chain / sweep.chains_per_table, sweep.n_columns)), proposed_(proposed),
        proposed_sums_(proposed_sums), progress_(progress) {}

  BCART_ALSO_ON_GPU void Start() const {
    const int block = chain_ / sweep_.chains_per_block;
    progress_.step = sweep_.first_steps[block] - 1, progress_.end = sweep_.ends[block];
    progress_.explained = likelihood_.kind == kSharedVariance ? likelihood_.Over(sums, Whole()).explained : 0;
  }

  BCART_ALSO_ON_GPU bool NextStep() const {
    progress_.randoms = {Fold(sweep_.streams[chain_], ++progress_.step)};
    return progress_.step < progress_.end;
  }

  // Returns the node under which the proposed tree differs, or 0 if it is rejected already.
  BCART_ALSO_ON_GPU uint32_t Propose() const {
    proposed_.Take(tree);
    const int length = sweep_.schedule_length;
    const int turn = length & (length - 1) ? progress_.step % length : progress_.step & (length - 1);
    const Moves moves{sweep_.space, learned_, pairs_, tree, proposed_, progress_.randoms};
    progress_.proposal = moves.Make(sweep_.schedule[turn], sweep_.by_leaves[*tree.leaf_count + 1] == -INFINITY);
    const Subtree& changed = progress_.proposal.changed;
    if (!changed.root) return 0;
    progress_.prior_rise = LogPrior(proposed_, changed) - LogPrior(tree, Replaced());
    if (!(progress_.prior_rise > -INFINITY)) return 0;
    if (!sweep_.constraints.HoldTop(proposed_)) return 0;
    if (*proposed_.leaf_count <= tree.padding) return changed.root;
    sweep_.lacked_room[chain_] = true;
    return 0;
  }

  // In place of the row pass, where two leaves become one.
  void MergeSums() const {
    for (int statistic = 0, leaf = progress_.proposal.changed.first; statistic < likelihood_.n_statistics; ++statistic)
      proposed_sums_.At(statistic, leaf) = sums.At(statistic, leaf) + sums.At(statistic, leaf + 1);
  }

  // Once the sums of the changed leaves are known, and all are heavy enough.
  template <bool kMayHaveDirections = true>
  BCART_ALSO_ON_GPU bool Decide() const {
    const Proposal& proposal = progress_.proposal;
    const Terms added = likelihood_.Over(proposed_sums_, proposal.changed),
                removed = likelihood_.Over(sums, Replaced());
    const double beta = sweep_.betas[chain_], chance = progress_.randoms.Uniform(kAccept) / proposal.odds;
    const auto passes = [&](auto logs) {
      const double rise = beta * likelihood_.Rise(added, removed, progress_.explained, logs);
      return logs.Lower(chance) < progress_.prior_rise + rise + proposal.log_odds;
    };
    if (!passes(LogBounds{}) || !(passes(OppositeBounds{}) || passes(ExactLogs{}))) return false;
    if (kMayHaveDirections && !IsMonotone()) return false;
    progress_.explained += added.explained - removed.explained;
    TakeSums();
    tree.Take(proposed_);
    return true;
  }

  // The scores are summed afresh, so they depend on the tree alone.
  BCART_ALSO_ON_GPU void Finish() const {
    sweep_.log_priors[chain_] = LogPrior(tree, Whole());
    sweep_.log_likelihoods[chain_] = likelihood_.OfTree(likelihood_.Over(sums, Whole()));
  }

  const Draft tree;
  const Sums sums;

 private:
  BCART_ALSO_ON_GPU Span Whole() const { return {0, tree.Splits()}; }
  BCART_ALSO_ON_GPU int Growth() const { return *proposed_.leaf_count - *tree.leaf_count; }
  BCART_ALSO_ON_GPU Span Replaced() const {
    return {progress_.proposal.changed.first, progress_.proposal.changed.last - Growth()};
  }

  BCART_ALSO_ON_GPU bool IsMonotone() const {
    const Span changed = progress_.proposal.changed;
    const auto sum = [changed, growth = Growth(), old = sums, own = proposed_sums_,
                      units = likelihood_.units](int statistic, int leaf) {
      const int64_t whole = leaf > changed.last ? old.At(statistic, leaf - growth)
                                                : (leaf < changed.first ? old : own).At(statistic, leaf);
      return whole * units[statistic];
    };
    return sweep_.constraints.HoldDirections(sweep_.space, proposed_, changed, sum);
  }

  // Of the size, and of the splits in a span.
  BCART_ALSO_ON_GPU double LogPrior(const Draft& of, Span span) const {
    double total = sweep_.by_leaves[*of.leaf_count];
    for (int slot = span.first; slot < span.last; ++slot)
      total += sweep_.by_split_depth[Depth(of.positions[slot])] + sweep_.space.log_prior[of.RuleAt(slot).Column()];
    return total;
  }

  BCART_ALSO_ON_GPU void TakeSums() const {
    const Span changed = progress_.proposal.changed;
    const int growth = Growth(), last = proposed_.Splits();
    for (int statistic = 0; statistic < likelihood_.n_statistics; ++statistic) {
      int64_t* values = &sums.At(statistic, 0);
      if (growth > 0)
        for (int leaf = last; leaf > changed.last; --leaf) values[leaf] = values[leaf - 1];
      if (growth < 0) {
        for (int leaf = changed.last + 1; leaf <= last; ++leaf) values[leaf] = values[leaf + 1];
        values[last + 1] = 0;
      }
      for (int leaf = changed.first; leaf <= changed.last; ++leaf) values[leaf] = proposed_sums_.At(statistic, leaf);
    }
  }

  const Sweep& sweep_;
  const Likelihood& likelihood_;
  const int chain_;
  const RuleProposal learned_;
  const ColumnPairs pairs_;
  const Draft proposed_;
  const Sums proposed_sums_;
  Progress& progress_;
};

}  // namespace bcart
