// A sweep of local moves on a GPU. A chain's first thread moves its tree, and all of its block pass
// over the rows. If one block has all the rows, as a warp has on a short table, it is one launch.
#pragma once

#include "../../sampler/sweep/metropolis.h"
#include "row_pass.h"

namespace bcart::cuda {

constexpr int kWarp = 32;
constexpr int kSweep = 8;  // as in _sampler/kernels/base.py
static_assert(sizeof(Progress) <= 9 * sizeof(uint64_t), "as in _native/cuda.py");

struct SweepOperands {
  Sweep sweep;
  Draft proposed;
  Progress* progress;
  Operands rows;  // of the proposed trees
  int turn = 0;

  // In the order of _sampler/kernels/compiled_moves.py.
  static SweepOperands From(Arrays& in, int leaf_kind) {
    SweepOperands all{};
    all.rows = Operands::OfTable(in);
    all.sweep = Sweep::From(in, leaf_kind);
    all.proposed = Draft::From(in);
    all.rows.SetProposals(all.proposed, in.Next());
    all.rows.old_leaf_counts = all.sweep.trees.leaf_count, all.rows.old_sums = all.sweep.sums;
    all.rows.sums = in.Next(), all.rows.routes = in.Next(), all.progress = in.Next();
    return all;
  }
};

// Decides on the last turn's proposal, and makes the next. A sweep takes one turn more than steps.
template <bool kHasDirections>
__device__ void MoveTree(const SweepOperands& all, int chain, int turn) {
  Likelihood likelihood = all.sweep.likelihood;
  likelihood.Prepare();
  const Draft proposed = all.proposed.Nth(chain);
  const Sums sums = all.sweep.SumsOf(chain, all.rows.sums);
  const Metropolis steps(all.sweep, likelihood, chain, proposed, sums, all.progress[chain]);
  uint32_t& node = all.rows.nodes[chain];
  if (!turn) steps.Start(), *proposed.leaf_count = proposed.padding;  // so that all of it is overwritten
  else if (node && sums.At(0, 0)) steps.Decide<kHasDirections>();
  node = turn < kSweep && steps.NextStep() ? steps.Propose() : 0;
  if (turn == kSweep) steps.Finish();
}

template <bool kHasDirections>
__device__ void TakeTurn(const SweepOperands& all, int chain, int turn) {
  if (turn && all.rows.nodes[chain]) RefuseIfStarved(all.rows, chain);
  __syncthreads();
  if (threadIdx.x == 0) MoveTree<kHasDirections>(all, chain, turn);
  __syncthreads();
  if (all.rows.nodes[chain]) PlanRoute(all.rows, chain);
}

// The check of directions needs registers and a stack that other models should not pay for.
template <bool kHasDirections>
__global__ void __launch_bounds__(kMostThreads, kHasDirections ? 1 : 2) WholeSweep(SweepOperands all) {
  for (int turn = 0; turn <= kSweep; ++turn) {
    TakeTurn<kHasDirections>(all, blockIdx.x, turn);
    if (!all.rows.nodes[blockIdx.x]) continue;
    __syncthreads();
    SumRows(all.rows, blockIdx.x, 0, 1);
    __syncthreads();
  }
}

template <bool kHasDirections>
__global__ void __launch_bounds__(kWarp, 1) OneTurn(SweepOperands all) {
  TakeTurn<kHasDirections>(all, blockIdx.x, all.turn);
}

template <class Stream>
void RunSweep(Stream stream, SweepOperands all, int threads, int n_parts) {
  const int n_chains = all.rows.n_chains, shared_words = SharedWords(threads);
  if (!n_chains) return;
  const bool directed = all.sweep.constraints.directions;
  if (n_parts == 1)
    return Launch(stream, directed ? WholeSweep<true> : WholeSweep<false>, n_chains, threads, shared_words, all);
  for (; all.turn <= kSweep; ++all.turn) {
    Launch(stream, directed ? OneTurn<true> : OneTurn<false>, n_chains, threads < kWarp ? threads : kWarp, 0, all);
    if (all.turn < kSweep) Launch(stream, SumParts, n_chains * n_parts, threads, shared_words, all.rows);
  }
}

}  // namespace bcart::cuda
