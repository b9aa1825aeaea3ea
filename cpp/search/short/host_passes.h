// The passes over one sample's rows, on the processor.
#pragma once

#include "passes.h"
#include "recent_sums.h"

namespace bcart::short_tree {

// By cluster that a region meets: `[side][contrast][amount, base]`, in integer steps.
struct ClusterSums {
  std::vector<int32_t> met;
  std::vector<int64_t> cells;  // of all clusters
};

class HostPasses : public Passes {
 public:
  HostPasses(const SearchTable& table, const Sample& sample, const Deadline& deadline);
  ~HostPasses() override { Forget(); }

  void Divide(std::vector<Division>& divisions) override;
  void Histograms(const Regions& regions, int column, int64_t* cells) override;
  void Zoom(const Regions& regions, int column, Window window, int64_t* cells) override;

  // Frees what it remembers of the rows.
  void Forget();
  std::vector<int64_t> Totals();
  // Exact, with the levels that are met.
  Notes NotesOf(const Region* region, const Rule& rule, Levels& seen);
  const ClusterSums& ByCluster(const Region* region, const Rule& rule);

 private:
  const RowSet& LeftOf(const Rule& rule);
  void Select(const Region* region, RowSet& rows);
  void Sum(RowSet& rows, int64_t* sums);
  void Histogram(const Region* region, int column, int64_t* cells);
  Notes Note(const RowSet& rows, const Rule& rule, bool exactly, Levels& seen);

  const SearchTable& table_;
  const Sample& sample_;
  const Deadline& deadline_;
  const int64_t n_words_;
  const std::vector<int> starts_;
  RowSet held_, rows_, side_;
  std::deque<RowSet> masks_;  // the rows that each recent rule sends left, in the whole table
  size_t n_masks_ = 0;
  Memo<const RowSet*> mask_at_;
  RecentSums recent_sums_, recent_histograms_;
  std::vector<int64_t> weighed_;
  std::vector<int64_t*> cells_by_byte_;
  ClusterSums by_cluster_;
  std::vector<uint8_t> is_met_;
  Levels seen_;
};

// Each row's leaf, counted from the left. Unless it is null, `gaps` gets two codes for each ordered split,
// in preorder: one past the greatest on its left, and the least on its right. They must start at 0 and `n_codes`.
void Route(const SearchTable& table, const Draft* tree, uint8_t* leaves, uint32_t* gaps);

}  // namespace bcart::short_tree
