// The short tree's two passes over the rows, which _short/row_passes.py defines. Each is one launch,
// which adds to results that start at zero.
//
// The including file supplies `SharedMemory`, `Peek` and `Launch`, for a card or for an emulated one.
#pragma once

#include <algorithm>

#include "block_sums.h"
#include "jobs.h"

namespace bcart::cuda {

// A split's notes: for each side how far its least code lies below a missing value's, for each side
// its greatest code plus 1, and then a bit for each level met.
constexpr int kLow = 0, kHigh = 2, kSeen = 4;
constexpr int kMostCellsPerThread = 24;  // which fill the 48 KiB that any card gives a block

struct VisitOperands {
  Jobs jobs;
  int64_t* sums;    // [job][node][statistic]
  uint32_t* notes;  // [job][node][n_notes]
  int n_notes;

  static VisitOperands From(Arrays& in, int n_nodes) {
    const Jobs jobs = Jobs::From(in, n_nodes);
    const Array sums = in.Next(), notes = in.Next();
    return {jobs, sums, notes, int(notes.last_axis)};
  }
};

// After a few rows a note seldom changes, and a look costs less than lanes that collide on it.
__device__ inline void Raise(uint32_t* note, uint32_t value) {
  if (value > Peek(note)) atomicMax(note, value);
}
__device__ inline void Mark(uint32_t* note, uint32_t bits) {
  if (bits & ~Peek(note)) atomicOr(note, bits);
}

__global__ void __launch_bounds__(kMostThreads) Visit(VisitOperands all) {
  const Jobs& jobs = all.jobs;
  const Job job(jobs);
  if (job.IsIdle()) return;
  const int root = job.Root(), n_nodes = job.End(root) - root, capacity = kCellsPerThread * blockDim.x;
  const int64_t first = job.index * jobs.n_nodes + root;
  const auto sums = MakeBlockSums(SharedMemory(), capacity, n_nodes * jobs.n_statistics,
                                  [own = all.sums + first * jobs.n_statistics](int cell) { return own + cell; });
  uint32_t* notes = SharedMemory() + 2 * capacity;
  for (int index = threadIdx.x; index < n_nodes * all.n_notes; index += blockDim.x) notes[index] = 0;
  __syncthreads();

  job.EachRow([&](int row, int repeats) {
    int node = root;
    while (!job.IsLeaf(node)) {
      const int column = job.ColumnAt(node), code = job.Code(column, row), missing = jobs.n_codes[column];
      const bool right = job.GoesRight(node, code);
      uint32_t* own = notes + (node - root) * all.n_notes;
      if (code != missing) Raise(own + kLow + right, missing - code), Raise(own + kHigh + right, code + 1);
      if (jobs.categorical[column]) Mark(own + kSeen + code / 32, 1u << code % 32);
      else if (code == missing) Mark(own + kSeen, 1);
      node = job.Child(node, right);
    }
    job.AddRow(sums, node - root, row, repeats);
  });
  __syncthreads();

  sums.Flush();
  for (int index = threadIdx.x; index < n_nodes * all.n_notes; index += blockDim.x) {
    uint32_t* note = all.notes + first * all.n_notes + index;
    index % all.n_notes < kSeen ? Raise(note, notes[index]) : Mark(note, notes[index]);
  }
}

template <class Stream>
void RunVisit(Stream stream, const VisitOperands& all, int threads, int n_parts) {
  const int shared_words = 2 * kCellsPerThread * threads + all.jobs.n_nodes * all.n_notes;
  Launch(stream, Visit, all.jobs.n_jobs * n_parts, threads, shared_words, all);
}

struct HistogramOperands {
  Jobs jobs;
  const int32_t* bins;  // [job]: the low code, and the shift
  int64_t* cells;       // [job][bin][leaf][statistic]
  int n_bins, n_leaves, capacity;

  static HistogramOperands From(Arrays& in, int n_nodes) {
    const Jobs jobs = Jobs::From(in, n_nodes);
    const Array bins = in.Next(), cells = in.Next();
    return {jobs, bins, cells, int(cells.size / jobs.n_jobs / cells.last_axis) - 1,
            int(cells.last_axis / jobs.n_statistics)};
  }
};

// After a zoom most rows fall in the outer bins. So the last bin and that of the missing values are
// moved to the front, where their cells are the first to get shared memory.
constexpr int kMovedBins = 2;

__global__ void __launch_bounds__(kMostThreads, 4) Histogram(HistogramOperands all) {
  const Jobs& jobs = all.jobs;
  const Job job(jobs);
  if (job.IsIdle()) return;
  const int n_places = all.n_bins + 1, n_leaves = all.n_leaves > 1 ? job.CountLeaves() : 1;
  const int held_width = n_leaves * jobs.n_statistics, width = all.n_leaves * jobs.n_statistics;
  int64_t* cells = all.cells + int64_t{job.index} * n_places * width;
  const auto sums = MakeBlockSums(SharedMemory(), all.capacity, n_places * held_width, [=](int cell) {
    const int place = cell / held_width, bin = place - kMovedBins + (place < kMovedBins ? n_places : 0);
    return cells + int64_t{bin} * width + cell % held_width;
  });
  __syncthreads();

  const int root = job.Root(), column = job.Column(), missing = jobs.categorical[column] ? -1 : jobs.n_codes[column];
  const int low = all.bins[2 * job.index], shift = all.bins[2 * job.index + 1], last = all.n_bins - 1;
  job.EachRow([&](int row, int repeats) {
    const int code = job.Code(column, row), unclipped = (code - low) >> shift;
    const int bin = code == missing ? last + 1 : unclipped < 0 ? 0 : unclipped > last ? last : unclipped;
    const int place = bin + kMovedBins - (bin >= last ? n_places : 0);
    if (n_leaves == 1) return job.AddRow(sums, place, row, repeats);
    for (int side = 0; side < 2; ++side) {
      int node = job.Child(root, side);
      while (!job.IsLeaf(node)) node = job.Next(node, row);
      job.AddRow(sums, place * n_leaves + job.LeavesBefore(node), row, repeats);
    }
  });
  __syncthreads();
  sums.Flush();
}

template <class Stream>
void RunHistogram(Stream stream, HistogramOperands all, int threads, int n_parts) {
  const int64_t n_cells = int64_t{all.n_bins + 1} * all.n_leaves * all.jobs.n_statistics;
  all.capacity = std::clamp<int64_t>(n_cells, kCellsPerThread * threads, kMostCellsPerThread * threads);
  Launch(stream, Histogram, all.jobs.n_jobs * n_parts, threads, 2 * all.capacity, all);
}

}  // namespace bcart::cuda
