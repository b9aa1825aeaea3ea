// A batch of the short tree's jobs and the rows that they read, as in _short/arrays.py.
#pragma once

#include <cstdint>

#include "../arrays.h"

namespace bcart::cuda {

constexpr int kIdle = -1, kOutside = 0;

struct Jobs {
  const int32_t* codes;       // [column][stride]
  const int32_t* n_codes;     // [column]
  const bool* categorical;    // [column]
  const int32_t* samples;     // [sample][stride]
  const int64_t* statistics;  // [row][statistic]
  const int32_t* packed;      // [job][1 + node][line]
  int stride, n_statistics, line, n_nodes, n_jobs;

  static Jobs From(Arrays& in, int n_nodes) {
    const Array codes = in.Next(), n_codes = in.Next(), categorical = in.Next(), samples = in.Next();
    const Array statistics = in.Next(), packed = in.Next();
    const int line = packed.last_axis, n_jobs = packed.size / line / (1 + n_nodes);
    return {codes, n_codes, categorical, samples, statistics, packed,
            int(codes.last_axis), int(statistics.last_axis), line, n_nodes, n_jobs};
  }
};

// One block's job. Blocks that run together have the same rows of different jobs, and so share the cache.
class Job {
 public:
  __device__ explicit Job(const Jobs& jobs)
      : index(blockIdx.x % jobs.n_jobs), all_(jobs), header_(jobs.packed + index * (1 + jobs.n_nodes) * jobs.line) {}

  __device__ bool IsIdle() const { return header_[kSample] == kIdle; }
  __device__ int Column() const { return header_[kJobColumn]; }
  __device__ int Root() const { return header_[kDepth] + 1; }
  __device__ int CountLeaves() const { return (End(Root()) - Root() + 1) / 2; }

  __device__ int Child(int node, bool right) const { return Node(node)[right]; }
  __device__ bool IsLeaf(int node) const { return Child(node, false) == node; }
  __device__ int LeavesBefore(int node) const { return Node(node)[kLeaves]; }
  __device__ int End(int node) const { return Node(node)[kEnd]; }
  __device__ int ColumnAt(int node) const { return Node(node)[kColumn]; }
  __device__ int Code(int column, int row) const { return all_.codes[int64_t{column} * all_.stride + row]; }

  __device__ bool GoesRight(int node, int code) const {
    const int32_t* own = Node(node);
    if (all_.categorical[own[kColumn]]) return !(uint32_t(own[kSubset + code / 32]) >> code % 32 & 1);
    return code > own[kCut] && !(own[kMissingLeft] && code == all_.n_codes[own[kColumn]]);
  }
  __device__ int Next(int node, int row) const { return Child(node, GoesRight(node, Code(ColumnAt(node), row))); }

  // Calls `use(row, repeats)` for each of this thread's rows that the sample holds and that follows the path.
  template <class Use>
  __device__ void EachRow(Use use) const {
    const int32_t* counts = all_.samples + int64_t{header_[kSample]} * all_.stride;
    const int root = Root(), step = gridDim.x / all_.n_jobs * blockDim.x;
    for (int row = blockIdx.x / all_.n_jobs * blockDim.x + threadIdx.x; row < all_.stride; row += step) {
      const int repeats = counts[row];
      int node = repeats > 0;
      while (node != kOutside && node != root) node = Next(node, row);
      if (node == root) use(row, repeats);
    }
  }

  // Adds a row's statistics to a group of cells.
  template <class Sums>
  __device__ void AddRow(const Sums& sums, int group, int row, int repeats) const {
    const int64_t* values = all_.statistics + int64_t{row} * all_.n_statistics;
    for (int statistic = 0; statistic < all_.n_statistics; ++statistic)
      sums.Add(group * all_.n_statistics + statistic, values[statistic] * repeats);
  }

  const int index;

 private:
  enum { kSample = 2, kDepth, kJobColumn };
  enum { kLeaves = 2, kEnd, kColumn, kCut, kMissingLeft, kSubset };

  __device__ const int32_t* Node(int node) const { return header_ + (1 + node) * all_.line; }

  const Jobs& all_;
  const int32_t* header_;
};

}  // namespace bcart::cuda
