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

  // The commonest leaves, a mean or two classes with whole weights, are looked up straight from a histogram's pairs.
  bool takes_pairs() const { return takes_pairs_; }
  // Calls `use` with a function from such a pair to the leaf's worth at this rate.
  template <class Use>
  void WithPairScore(double rate, Use use) const {
    const double *first = tabulated_, *second = first + family_.n_tabulated;
    if (family_.kind == kMean)
      return use([=, scale = rate * unit(1) * unit(1)](int64_t weight, double total) {
        return first[weight] + scale * second[weight] * total * total;
      });
    const auto score = [=, constant = second[0] - 2 * first[0]](int64_t weight, int64_t events) {
      return constant + first[events] + first[weight - events] - second[weight];
    };
    if (!by_error_) return use(score);
    use([=](int64_t weight, int64_t events) {
      return score(weight, events) - rate * std::min(events, weight - events);
    });
  }

 private:
  const SearchTable& table_;
  const Family& family_;
  const Callbacks& callbacks_;
  const double grain_;
  const bool by_error_;
  const double* const tabulated_;
  const bool takes_pairs_;
  int size_ = 0, stride_ = 0;
  std::vector<double> sums_, scores_, gains_, spare_;
};

}  // namespace bcart::short_tree
