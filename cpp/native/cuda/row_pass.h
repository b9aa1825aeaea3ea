// The row pass on a GPU. Chains keep nothing for each row: bitsets rule out most of the rows that
// are not under the changed node, and the others queue up to walk down the tree.
//
// The including file supplies `SharedMemory` and `Launch`, for a card or for an emulated one.
#pragma once

#include "block_sums.h"
#include "operands.h"
#include "route.h"

namespace bcart::cuda {

constexpr int kQueuedPerThread = 8;

constexpr int SharedWords(int threads) { return 2 + threads * (kQueuedPerThread + 2 * kCellsPerThread); }

// Adds up one block's part of the rows, for a chain with a proposal.
__device__ inline void SumRows(const Operands& operands, int chain, int part, int n_parts) {
  const Tree tree = operands.TreeOf(chain);
  const uint32_t node = operands.nodes[chain], root = LinkTo(tree, 1);
  const Route route = operands.RouteOf(chain);
  const uint32_t capacity = kQueuedPerThread * blockDim.x;
  // Rounds take turns at two lengths of the queue, so that one is cleared while the other is read.
  uint32_t *lengths = SharedMemory(), *queue = lengths + 2;
  const int first = route.FirstLeaf(), width = operands.n_statistics;
  const auto sums =
      MakeBlockSums(queue + capacity, kCellsPerThread * blockDim.x, (route.LastLeaf() - first + 1) * width,
                    [=, own = operands.SumsOf(chain, operands.sums)](int cell) {
                      return &own.At(cell % width, first + cell / width);
                    });
  if (threadIdx.x == 0) lengths[0] = 0;
  __syncthreads();

  const int n_words = (operands.limits[0] + 31) / 32, step = n_parts * blockDim.x;
  int word = part * blockDim.x + threadIdx.x - step;
  uint32_t waiting = 0;
  for (int turn = 0, is_full = true; is_full; turn ^= 1) {
    do {
      while (!waiting && word + step < n_words) waiting = Candidates(operands, route, node, word += step);
      if (!waiting) break;
      for (uint32_t place = atomicAdd(lengths + turn, __popc(waiting)); waiting && place < capacity; ++place) {
        queue[place] = 32 * word + __ffs(waiting) - 1;
        waiting &= waiting - 1;
      }
    } while (!waiting);
    is_full = __syncthreads_or(waiting != 0);

    if (threadIdx.x == 0) lengths[turn ^ 1] = 0;
    const uint32_t length = is_full ? capacity : lengths[turn];
    for (uint32_t place = threadIdx.x; place < length; place += blockDim.x) {
      const uint32_t row = queue[place], link = Walk(operands, tree, route, root, row);
      if (link == kElsewhere) continue;
      const int64_t* values = operands.statistics + int64_t{row} * width;
      for (int statistic = 0; statistic < width; ++statistic)
        sums.Add(((link ^ kLeaf) - first) * width + statistic, values[statistic]);
    }
    __syncthreads();
  }
  sums.Flush();
}

// Clears a proposal's sums if one of its leaves has too little weight.
__device__ inline void RefuseIfStarved(const Operands& operands, int chain) {
  const Route route = operands.RouteOf(chain);
  const Sums sums = operands.SumsOf(chain, operands.sums);
  bool is_starved = false;
  for (uint32_t leaf = route.FirstLeaf() + threadIdx.x; leaf <= route.LastLeaf(); leaf += blockDim.x)
    is_starved |= sums.At(0, leaf) < operands.limits[1];
  if (!__syncthreads_or(is_starved)) return;
  for (int cell = threadIdx.x; cell < operands.n_statistics * sums.padding; cell += blockDim.x)
    sums.values[cell] = 0;
}

__global__ void __launch_bounds__(kMostThreads) WholePass(Operands operands) {
  PlanRoute(operands, blockIdx.x);
  if (!operands.nodes[blockIdx.x]) return;
  __syncthreads();
  SumRows(operands, blockIdx.x, 0, 1);
  __syncthreads();
  RefuseIfStarved(operands, blockIdx.x);
}

__global__ void __launch_bounds__(kMostThreads) PlanRoutes(Operands operands) { PlanRoute(operands, blockIdx.x); }

// Blocks that run together have the same part of different chains, and so share cached rows.
__global__ void __launch_bounds__(kMostThreads) SumParts(Operands operands) {
  const int chain = blockIdx.x % operands.n_chains;
  if (operands.nodes[chain])
    SumRows(operands, chain, blockIdx.x / operands.n_chains, gridDim.x / operands.n_chains);
}

__global__ void __launch_bounds__(kMostThreads) RefuseStarved(Operands operands) {
  if (operands.nodes[blockIdx.x]) RefuseIfStarved(operands, blockIdx.x);
}

// `n_parts` blocks share each chain's rows. With one, the whole pass is a single launch.
template <class Stream>
void RunRowPass(Stream stream, const Operands& operands, int threads, int n_parts) {
  const int n_chains = operands.n_chains, shared_words = SharedWords(threads);
  if (!n_chains) return;
  if (n_parts == 1) return Launch(stream, WholePass, n_chains, threads, shared_words, operands);
  Launch(stream, PlanRoutes, n_chains, threads, 0, operands);
  Launch(stream, SumParts, n_chains * n_parts, threads, shared_words, operands);
  Launch(stream, RefuseStarved, n_chains, threads, 0, operands);
}

}  // namespace bcart::cuda
