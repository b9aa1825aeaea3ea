// Gathers the jobs of many searches, each on its own thread. When all of them wait, their jobs go to
// the card in one round trip, through `_search/short/card.py`.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <vector>

#include "table.h"

namespace bcart::short_tree {

struct CardJob {
  std::vector<int32_t> words;  // as native/cuda/jobs.h reads them
  int64_t* cells;              // where the first `n_cells` of its answer go
  size_t n_cells;
  int32_t* notes;  // of a division
};

// One call of a kernel. The sender points to its results, and says how much of them each job has.
struct Batch {
  const int32_t* words;
  int64_t n_jobs, stride, room;  // for a job's bins; 0 to divide
  const int64_t* cells;
  const int32_t* notes;
  int64_t job_cells, job_notes;
};

class Card {
 public:
  using Send = int (*)(Batch* batches, int64_t n_batches);  // returns 0 unless it failed

  explicit Card(Send send) : send_(send) {}

  // Once it has, every search on it stops.
  std::atomic<bool> has_failed = false;

  // A round trip waits for each search that is busy.
  void AddBusy(int change) {
    const std::lock_guard lock(mutex_);
    n_busy_ += change;
    SendIfAllWait();
  }

  void Answer(std::vector<CardJob>& jobs, int room) {
    std::unique_lock lock(mutex_);
    std::vector<CardJob*>& alike = waiting_[room ? Padded(room, kLeastBins) : 0];
    for (CardJob& job : jobs) alike.push_back(&job);
    const int64_t before = n_trips_;
    ++n_waiting_, SendIfAllWait();
    answered_.wait(lock, [&] { return n_trips_ != before; });
    if (has_failed) throw Stopped{};
  }

 private:
  // Each shape of a batch is a program to compile, so there are few.
  static constexpr int64_t kFewestJobs = 64, kMostJobs = 1024, kLeastWords = 64, kLeastBins = 256;

  static int64_t Padded(int64_t size, int64_t least) { return size <= least ? least : Padded(size, 4 * least); }

  void SendIfAllWait() {
    if (n_waiting_ < std::max(n_busy_, 1)) return;
    try {
      if (!has_failed) RoundTrip();
    } catch (const std::bad_alloc&) {
      has_failed = true;
    }
    waiting_.clear(), n_waiting_ = 0, ++n_trips_;
    answered_.notify_all();
  }

  void RoundTrip() {
    std::vector<Batch> batches;
    std::vector<std::vector<int32_t>> packed;
    for (const auto& [room, jobs] : waiting_)
      for (int64_t first = 0; first < int64_t(jobs.size()); first += kMostJobs) {
        const int64_t n = std::min<int64_t>(kMostJobs, jobs.size() - first), n_padded = Padded(n, kFewestJobs);
        int64_t stride = kLeastWords;
        for (int64_t i = 0; i < n; ++i) stride = Padded(jobs[first + i]->words.size(), stride);
        int32_t* words = packed.emplace_back(n_padded * stride, -1).data();  // which marks an idle job
        for (int64_t i = 0; i < n; ++i)
          std::copy(jobs[first + i]->words.begin(), jobs[first + i]->words.end(), words + i * stride);
        batches.push_back({words, n_padded, stride, room, nullptr, nullptr, 0, 0});
      }
    if (send_(batches.data(), batches.size())) return void(has_failed = true);
    const Batch* first = batches.data();
    for (const auto& [room, jobs] : waiting_) {
      for (size_t i = 0; i < jobs.size(); ++i) {
        const Batch& batch = first[i / kMostJobs];
        std::copy_n(batch.cells + i % kMostJobs * batch.job_cells, jobs[i]->n_cells, jobs[i]->cells);
        if (!room) std::copy_n(batch.notes + i % kMostJobs * batch.job_notes, batch.job_notes, jobs[i]->notes);
      }
      first += (jobs.size() + kMostJobs - 1) / kMostJobs;
    }
  }

  const Send send_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::map<int64_t, std::vector<CardJob*>> waiting_;  // by room
  int n_busy_ = 0, n_waiting_ = 0;
  int64_t n_trips_ = 0;
};

}  // namespace bcart::short_tree
