// The two things that a search asks of the rows. Sums are integers, so every back end gives the same.
#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "drafts.h"

namespace bcart::short_tree {

// Which values a rule meets in a region, by side. A side with none has a `high` of -1.
struct Notes {
  int32_t low[2], high[2];
  int32_t n_seen;  // levels or, on an ordered column, whether a value is missing
};

struct Division {
  const Region* region;  // whose sums are known by the time that its turn comes
  const Rule* rule;
  Region* sides[2];  // which get their sums
  Notes notes;       // exact, or near enough to give the same prior
};

constexpr int kEveryColumn = -1;

// `n_bins` bins of `2 ** shift` codes each, from the code `low` on.
struct Window {
  int low, shift, n_bins;
};

// Where each column's bins begin in the histograms of every column. The last entry is their end.
inline std::vector<int> BinStarts(const SearchTable& table) {
  std::vector<int> starts{0};
  for (const Column* column = table.columns; column != table.columns + table.n_columns; ++column)
    starts.push_back(starts.back() + (column->log_prior > kNever ? column->n_bins + 1 : 0));
  return starts;
}

using Regions = std::vector<const Region*>;

// Cells are `[region][bin][binned statistic]`.
class Passes {
 public:
  virtual ~Passes() = default;
  virtual void Divide(std::vector<Division>& divisions) = 0;
  virtual void Histograms(const Regions& regions, int column, int64_t* cells) = 0;
  // Rows outside the window, and missing values, count nowhere.
  virtual void Zoom(const Regions& regions, int column, Window window, int64_t* cells) = 0;
};

class Deadline {
 public:
  explicit Deadline(const std::atomic<int32_t>& is_cancelled) : is_cancelled_(is_cancelled) {}

  void Allow(double seconds) { start_ = Clock::now(), seconds_ = seconds; }
  void Check() const {
    if (is_cancelled_.load(std::memory_order_relaxed)) throw Stopped{};
    if (seconds_ < -kNever && std::chrono::duration<double>(Clock::now() - start_).count() > seconds_) throw Stopped{};
  }

 private:
  using Clock = std::chrono::steady_clock;
  const std::atomic<int32_t>& is_cancelled_;
  Clock::time_point start_;
  double seconds_ = -kNever;
};

}  // namespace bcart::short_tree
