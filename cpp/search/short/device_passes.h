// The passes on a card. Python gathers the jobs of many searches, and sends them to the CUDA kernel at once.
//
// A job is a place for its sample, its path's length, a window, a rule, and then a rule and a side for each
// step of the path. It divides by that rule, or takes a histogram of that rule's column.
#pragma once

#include <utility>

#include "host_passes.h"

namespace bcart::short_tree {

class DevicePasses : public Passes {
 public:
  DevicePasses(const Table& table, const Drafts& drafts, const Callbacks& callbacks, HostPasses& host,
               const Deadline& deadline)
      : table_(table), drafts_(drafts), callbacks_(callbacks), host_(host), deadline_(deadline) {}

  // The first answers of each kind are checked against the host's, which takes over if they differ.
  bool is_wrong() const { return is_wrong_; }

  void Divide(std::vector<Division>& divisions) override {
    if (is_wrong_) return host_.Divide(divisions);
    const size_t width = table_.n_statistics, n_jobs = divisions.size();
    asked_.clear();
    for (const Division& division : divisions) asked_.push_back({division.region, *division.rule, {}});
    cells_.resize(n_jobs * 2 * width);
    std::vector<Notes> notes(n_jobs);
    const size_t stride = Pack();
    if (callbacks_.divide(jobs_.data(), n_jobs, stride, cells_.data(), notes[0].low)) throw Stopped{};
    const bool checks = !std::exchange(has_checked_sums_, true);
    if (checks) host_.Divide(divisions);
    for (size_t i = 0; i < 2 * n_jobs; ++i) {
      Division& division = divisions[i / 2];
      const std::vector<int64_t> sums(&cells_[i * width], &cells_[i * width] + width);
      if (checks) is_wrong_ |= sums != division.sides[i % 2]->sums || notes[i / 2].n_seen != division.notes.n_seen;
      else division.sides[i % 2]->sums = sums, division.notes = notes[i / 2];
    }
  }

  void Histograms(const Regions& regions, int column, int64_t* cells) override {
    if (is_wrong_) return host_.Histograms(regions, column, cells);
    asked_.clear();
    for (const Region* region : regions)
      for (int at = std::max(column, 0); at < (column == kEveryColumn ? table_.n_columns : column + 1); ++at)
        if (const Column& own = table_.columns[at]; own.log_prior > kNever)
          asked_.push_back({region, {at, 0, false, {}, 0}, {0, int(own.shift), int(own.n_bins)}});
    int64_t* end = Fill(cells, 1);
    if (std::exchange(has_checked_histograms_, true)) return;
    const std::vector<int64_t> found(cells, end);
    host_.Histograms(regions, column, cells);
    is_wrong_ |= !std::equal(found.begin(), found.end(), cells);
  }

  void Zoom(const Regions& regions, int column, Window window, int64_t* cells) override {
    if (is_wrong_) return host_.Zoom(regions, column, window, cells);
    asked_.clear();
    for (const Region* region : regions) asked_.push_back({region, {column, 0, false, {}, 0}, window});
    Fill(cells, 0);
  }

 private:
  struct Job {
    const Region* region;
    Rule rule;
    Window window;
  };

  // Returns the words of a job, which are those of the longest.
  size_t Pack() {
    deadline_.Check();
    std::vector<std::vector<int32_t>> each;
    size_t stride = 0;
    for (const auto& [region, rule, window] : asked_) {
      std::vector<int32_t>& job = each.emplace_back(std::vector<int32_t>{0, 0, window.low, window.shift, window.n_bins});
      drafts_.Pack(rule, job);
      for (const Region* step = region; step->parent; step = step->parent, ++job[1])
        drafts_.Pack(*step->rule, job), job.push_back(step->side);
      stride = std::max(stride, job.size());
    }
    jobs_.assign(each.size() * stride, 0);
    for (size_t i = 0; i < each.size(); ++i) std::copy(each[i].begin(), each[i].end(), &jobs_[i * stride]);
    return stride;
  }

  // With each job's own bins, and perhaps the one for missing values. Returns their end.
  int64_t* Fill(int64_t* cells, int n_more) {
    int room = 0;
    for (const Job& job : asked_) room = std::max(room, job.window.n_bins + 1);
    const size_t width = table_.n_binned, stride = Pack();
    cells_.resize(asked_.size() * room * width);
    if (stride && callbacks_.histograms(jobs_.data(), asked_.size(), stride, cells_.data(), room)) throw Stopped{};
    for (size_t i = 0; i < asked_.size(); ++i)
      cells = std::copy_n(&cells_[i * room * width], (asked_[i].window.n_bins + n_more) * width, cells);
    return cells;
  }

  const Table& table_;
  const Drafts& drafts_;
  const Callbacks& callbacks_;
  HostPasses& host_;
  const Deadline& deadline_;
  std::vector<Job> asked_;
  std::vector<int32_t> jobs_;
  std::vector<int64_t> cells_;
  bool has_checked_sums_ = false, has_checked_histograms_ = false, is_wrong_ = false;
};

}  // namespace bcart::short_tree
