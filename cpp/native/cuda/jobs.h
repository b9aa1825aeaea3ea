// A batch of the short tree's jobs and the rows that they read. `search/short/device_passes.h` packs them.
#pragma once

#include <cstdint>

#include "../arrays.h"

namespace bcart::cuda {

struct Jobs {
  const int32_t* codes;       // [column][row]
  const int32_t* n_codes;     // [column]
  const bool* categorical;    // [column]
  const int32_t* samples;     // [sample][row]
  const int64_t* statistics;  // [row][statistic]
  const int32_t* packed;      // [job][word]
  int n_rows, n_statistics, job_words, rule_words, n_jobs;

  static Jobs From(Arrays& in, int rule_words) {
    const Array codes = in.Next(), n_codes = in.Next(), categorical = in.Next(), samples = in.Next();
    const Array statistics = in.Next(), packed = in.Next();
    return {codes, n_codes, categorical, samples, statistics, packed, int(codes.last_axis), int(statistics.last_axis),
            int(packed.last_axis), rule_words, int(packed.size / packed.last_axis)};
  }
};

// One block's job. Blocks that run together have the same rows of different jobs, and so share the cache.
class Job {
 public:
  __device__ explicit Job(const Jobs& jobs)
      : index(blockIdx.x % jobs.n_jobs), all_(jobs), words_(jobs.packed + index * jobs.job_words) {}

  __device__ bool IsIdle() const { return words_[kSample] < 0; }
  __device__ int Low() const { return words_[kLow]; }
  __device__ int Shift() const { return words_[kShift]; }
  __device__ int CountBins() const { return words_[kBins]; }
  __device__ const int32_t* Rule() const { return words_ + kRule; }
  __device__ int Code(const int32_t* rule, int row) const {
    return all_.codes[int64_t{rule[kColumn]} * all_.n_rows + row];
  }

  __device__ bool GoesRight(const int32_t* rule, int code) const {
    if (all_.categorical[rule[kColumn]]) return !(uint32_t(rule[kSubset + code / 32]) >> code % 32 & 1);
    return code > rule[kCut] && !(rule[kMissingLeft] && code == all_.n_codes[rule[kColumn]]);
  }

  // Calls `use(row, repeats)` for each of this thread's rows that the sample holds and that follows the path.
  template <class Use>
  __device__ void EachRow(Use use) const {
    const int32_t* counts = all_.samples + int64_t{words_[kSample]} * all_.n_rows;
    const int size = all_.rule_words, jump = gridDim.x / all_.n_jobs * blockDim.x;
    const int32_t *first = Rule() + size, *end = first + words_[kSteps] * (size + 1);
    for (int row = blockIdx.x / all_.n_jobs * blockDim.x + threadIdx.x; row < all_.n_rows; row += jump) {
      const int repeats = counts[row];
      const int32_t* step = first;
      while (repeats && step != end && GoesRight(step, Code(step, row)) == step[size]) step += size + 1;
      if (repeats && step == end) use(row, repeats);
    }
  }

  // Adds a row's first `width` statistics to a group of cells.
  template <class Sums>
  __device__ void AddRow(const Sums& sums, int group, int width, int row, int repeats) const {
    const int64_t* values = all_.statistics + int64_t{row} * all_.n_statistics;
    for (int statistic = 0; statistic < width; ++statistic)
      sums.Add(group * width + statistic, values[statistic] * repeats);
  }

  const int index;

 private:
  enum { kSample, kSteps, kLow, kShift, kBins, kRule };
  enum { kColumn, kCut, kMissingLeft, kSubset };

  const Jobs& all_;
  const int32_t* words_;
};

}  // namespace bcart::cuda
