// The passes on a card. Some answers of each kind are checked against the host's.
//
// A job is its sample's slot, its path's length, a window, a rule, and then a rule and a side for each
// step of the path. It divides by that rule, or takes a histogram of that rule's column.
#pragma once

#include "card.h"
#include "host_passes.h"

namespace bcart::short_tree {

class DevicePasses : public Passes {
 public:
  DevicePasses(const SearchTable& table, const Drafts& drafts, const Callbacks& callbacks, HostPasses& host,
               const Deadline& deadline)
      : table_(table),
        drafts_(drafts),
        card_(callbacks.card),
        slot_(callbacks.slot),
        host_(host),
        deadline_(deadline) {}

  void Divide(std::vector<Division>& divisions) override {
    deadline_.Check();
    const size_t width = table_.n_statistics, n_notes = kSeen + std::max<int64_t>(1, table_.words);
    jobs_.clear(), cells_.resize(divisions.size() * 2 * width), notes_.resize(divisions.size() * n_notes);
    for (size_t i = 0; i < divisions.size(); ++i)
      jobs_.push_back({Words(divisions[i].region, *divisions[i].rule, {}), &cells_[2 * i * width], 2 * width,
                       &notes_[i * n_notes]});
    card_->Answer(jobs_, 0);
    const bool checks = divisions_.IsDue();
    if (checks) host_.Divide(divisions);
    for (size_t i = 0; i < divisions.size(); ++i) {
      Division& division = divisions[i];
      const Notes notes = Read(jobs_[i].notes, n_notes, table_.columns[division.rule->column].n_codes);
      Require(!checks || notes.n_seen == division.notes.n_seen);
      division.notes = notes;
      for (int side = 0; side < 2; ++side) {
        const int64_t* sums = jobs_[i].cells + side * width;
        Require(!checks || std::equal(sums, sums + width, division.sides[side]->sums.data()));
        division.sides[side]->sums.assign(sums, sums + width);
      }
    }
  }

  void Histograms(const Regions& regions, int column, int64_t* cells) override {
    asked_.clear();
    for (const Region* region : regions)
      for (int at = std::max(column, 0); at < (column == kEveryColumn ? table_.n_columns : column + 1); ++at)
        if (const Column& own = table_.columns[at]; own.log_prior > kNever)
          asked_.push_back({region, at, {0, int(own.shift), int(own.n_bins)}});
    Fill(cells, 1, histograms_, [&](int64_t* own) { host_.Histograms(regions, column, own); });
  }

  void Zoom(const Regions& regions, int column, Window window, int64_t* cells) override {
    asked_.clear();
    for (const Region* region : regions) asked_.push_back({region, column, window});
    Fill(cells, 0, zooms_, [&](int64_t* own) { host_.Zoom(regions, column, window, own); });
  }

 private:
  static constexpr size_t kMostKnownCells = 1 << 19;
  static constexpr int kSeen = 4;  // as in native/cuda/short_passes.h, which lays out the notes

  struct Histogram {
    const Region* region;
    int column;
    Window window;
  };

  // The first answers are all of the root, so later ones are checked too, ever more seldom.
  struct Checks {
    int64_t n_answers = 0, next = 1;
    bool IsDue() { return ++n_answers == next && (next *= 8); }
  };

  void Require(bool is_right) {
    if (!is_right) card_->has_failed = true, throw Stopped{};
  }

  static Notes Read(const int32_t* own, size_t n_notes, int missing) {
    Notes notes{{missing - own[0], missing - own[1]}, {own[2] - 1, own[3] - 1}, 0};
    for (size_t word = kSeen; word < n_notes; ++word) notes.n_seen += __builtin_popcount(own[word]);
    return notes;
  }

  std::vector<int32_t> Words(const Region* region, const Rule& rule, Window window) const {
    std::vector<int32_t> words{slot_, 0, window.low, window.shift, window.n_bins};
    drafts_.Pack(rule, words);
    for (; region->parent; region = region->parent, ++words[1])
      drafts_.Pack(*region->rule, words), words.push_back(region->side);
    return words;
  }

  // With each histogram's own bins, and `n_more` for missing values. Recent ones need no round trip.
  template <class OnHost>
  void Fill(int64_t* cells, int n_more, Checks& checks, OnHost on_host) {
    deadline_.Check();
    if (known_.size() > kMostKnownCells) known_.clear(), known_at_ = {};
    jobs_.clear(), keys_.clear();
    int64_t* end = cells;
    int room = 0;
    for (const auto& [region, column, window] : asked_) {
      const uint64_t key = Hash(region->key, column, window.low, window.shift, window.n_bins, n_more);
      const size_t size = (window.n_bins + n_more) * table_.n_binned;
      if (const size_t* at = known_at_.Find(key)) {
        std::copy_n(&known_[*at], size, end);
      } else if (size) {
        jobs_.push_back({Words(region, {column, 0, false, {}, 0}, window), end, size, nullptr}), keys_.push_back(key);
        room = std::max(room, window.n_bins + n_more);
      }
      end += size;
    }
    if (jobs_.empty()) return;
    card_->Answer(jobs_, room);
    for (size_t i = 0; i < jobs_.size(); ++i)
      known_at_.Put(keys_[i], known_.size()),
          known_.insert(known_.end(), jobs_[i].cells, jobs_[i].cells + jobs_[i].n_cells);
    if (!checks.IsDue()) return;
    cells_.resize(end - cells), on_host(cells_.data());
    Require(std::equal(cells, end, cells_.data()));
  }

  const SearchTable& table_;
  const Drafts& drafts_;
  Card* const card_;
  const int32_t slot_;
  HostPasses& host_;
  const Deadline& deadline_;
  std::vector<Histogram> asked_;
  std::vector<CardJob> jobs_;
  std::vector<uint64_t> keys_;
  std::vector<int32_t> notes_;
  std::vector<int64_t> cells_, known_;
  Memo<size_t> known_at_;
  Checks divisions_, histograms_, zooms_;
};

}  // namespace bcart::short_tree
