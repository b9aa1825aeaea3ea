// The short tree's two passes over the rows, which `search/short/passes.h` defines. Each is one launch,
// which adds to results that start at zero.
//
// The including file supplies `SharedMemory`, `Peek` and `Launch`, for a card or for an emulated one.
#pragma once

#include <algorithm>

#include "block_sums.h"
#include "jobs.h"

namespace bcart::cuda {

// A rule's notes: for each side how far its least code lies below a missing value's, for each side
// its greatest code plus 1, and then a bit for each level met.
constexpr int kLow = 0, kHigh = 2, kSeen = 4;
constexpr int kMostCellsPerThread = 24;  // which fill the 48 KiB that any card gives a block

struct DivideOperands {
  Jobs jobs;
  int64_t* sums;    // [job][side][statistic]
  uint32_t* notes;  // [job][n_notes]
  int n_notes;

  static DivideOperands From(Arrays& in, int rule_words) {
    const Jobs jobs = Jobs::From(in, rule_words);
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

__global__ void __launch_bounds__(kMostThreads) Divide(DivideOperands all) {
  const Jobs& jobs = all.jobs;
  const Job job(jobs);
  if (job.IsIdle()) return;
  const int width = jobs.n_statistics, capacity = kCellsPerThread * blockDim.x;
  const auto sums = MakeBlockSums(SharedMemory(), capacity, 2 * width,
                                  [own = all.sums + int64_t{job.index} * 2 * width](int cell) { return own + cell; });
  uint32_t* notes = SharedMemory() + 2 * capacity;
  for (int index = threadIdx.x; index < all.n_notes; index += blockDim.x) notes[index] = 0;
  __syncthreads();

  const int32_t* rule = job.Rule();
  const int missing = jobs.n_codes[*rule];
  job.EachRow([&](int row, int repeats) {
    const int code = job.Code(rule, row);
    const bool right = job.GoesRight(rule, code);
    if (code != missing) Raise(notes + kLow + right, missing - code), Raise(notes + kHigh + right, code + 1);
    if (jobs.categorical[*rule]) Mark(notes + kSeen + code / 32, 1u << code % 32);
    else if (code == missing) Mark(notes + kSeen, 1);
    job.AddRow(sums, right, width, row, repeats);
  });
  __syncthreads();

  sums.Flush();
  for (int index = threadIdx.x; index < all.n_notes; index += blockDim.x) {
    uint32_t* note = all.notes + job.index * all.n_notes + index;
    index < kSeen ? Raise(note, notes[index]) : Mark(note, notes[index]);
  }
}

template <class Stream>
void RunDivide(Stream stream, const DivideOperands& all, int threads, int n_parts) {
  Launch(stream, Divide, all.jobs.n_jobs * n_parts, threads, 2 * kCellsPerThread * threads + all.n_notes, all);
}

struct HistogramOperands {
  Jobs jobs;
  int64_t* cells;  // [job][room for bins][width]
  int width, job_cells, capacity;

  static HistogramOperands From(Arrays& in, int rule_words) {
    const Jobs jobs = Jobs::From(in, rule_words);
    const Array cells = in.Next();
    return {jobs, cells, int(cells.last_axis), int(cells.size / jobs.n_jobs)};
  }
};

// Missing values go to the bin after the job's last, if there is room. Other rows outside its bins go nowhere.
__global__ void __launch_bounds__(kMostThreads, 4) Histogram(HistogramOperands all) {
  const Job job(all.jobs);
  if (job.IsIdle()) return;
  const int n_bins = job.CountBins(), n_more = n_bins * all.width < all.job_cells;
  const auto sums =
      MakeBlockSums(SharedMemory(), all.capacity, (n_bins + n_more) * all.width,
                    [own = all.cells + int64_t{job.index} * all.job_cells](int cell) { return own + cell; });
  __syncthreads();

  const int missing = all.jobs.n_codes[*job.Rule()], low = job.Low(), shift = job.Shift();
  job.EachRow([&](int row, int repeats) {
    const int code = job.Code(job.Rule(), row), bin = (code - low) >> shift;
    if (code == missing ? n_more : bin >= 0 && bin < n_bins)
      job.AddRow(sums, code == missing ? n_bins : bin, all.width, row, repeats);
  });
  __syncthreads();
  sums.Flush();
}

template <class Stream>
void RunHistogram(Stream stream, HistogramOperands all, int threads, int n_parts) {
  all.capacity = std::clamp(all.job_cells, kCellsPerThread * threads, kMostCellsPerThread * threads);
  Launch(stream, Histogram, all.jobs.n_jobs * n_parts, threads, 2 * all.capacity, all);
}

}  // namespace bcart::cuda
