// Scores many leaves at once, from their sums.
#pragma once

#include <vector>

#include "table.h"

namespace bcart::short_tree {

class Scores {
 public:
  // No leaf's first sum passes `most_weight`.
  Scores(const SearchTable& table, const Family& family, const Sample& sample, const Callbacks& callbacks,
         double most_weight);

  // Leaves are best scored a few at a time in C++, where they stay in the cache, and many at a time in JAX.
  int batch() const { return family_.kind == kInJax ? 1 << 14 : 1; }
  int size() const { return size_; }
  int n_sums() const { return family_.sums.n; }
  int statistic(int sum) const { return family_.sums.at[sum]; }
  double unit(int sum) const { return family_.sums.units[sum] * grain_; }

  void Clear() { size_ = 0; }
  // Makes room for more leaves, and returns the place of the first.
  int Append(int n);
  double* sums(int sum) { return &sums_[size_t(sum) * stride_]; }
  void Append(const int64_t* statistics);

  void Score();
  const double* scores() const { return scores_.data(); }
  const double* gains() const { return gains_.data(); }

 private:
  const SearchTable& table_;
  const Family& family_;
  const Callbacks& callbacks_;
  const double grain_;
  const bool by_error_;
  const double* const tabulated_;
  int size_ = 0, stride_ = 0;
  std::vector<double> sums_, scores_, gains_, spare_;
};

}  // namespace bcart::short_tree
