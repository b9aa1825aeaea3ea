#include "scores.h"

#include "families.h"
#include "row_loops.h"

namespace bcart::short_tree {

Scores::Scores(const SearchTable& table, const Family& family, const Sample& sample, const Callbacks& callbacks,
               double most_weight)
    : table_(table),
      family_(family),
      callbacks_(callbacks),
      grain_(sample.grain),
      by_error_(sample.error_rate),
      tabulated_(sample.grain == 1 && most_weight < family.n_tabulated ? family.tabulated : nullptr),
      takes_pairs_(tabulated_ && table.n_binned == 2 && n_sums() == 2 && !statistic(0) && statistic(1) &&
                   !(by_error_ && table.costs)) {}

int Scores::Append(int n) {
  if (size_ + n > stride_) {
    const int stride = (2 * (size_ + n) + 63) / 64 * 64 + 8;  // Sums a power of two apart would share cache sets.
    std::vector<double> wider(size_t(stride) * n_sums());
    for (int sum = 0; sum < n_sums() && size_; ++sum) std::copy_n(sums(sum), size_, &wider[size_t(sum) * stride]);
    sums_.swap(wider), stride_ = stride;
    scores_.resize(stride), gains_.resize(stride), spare_.resize(stride);
  }
  return (size_ += n) - n;
}

void Scores::Append(const int64_t* statistics) {
  const int place = Append(1);
  for (int sum = 0; sum < n_sums(); ++sum) sums(sum)[place] = statistics[statistic(sum)] * unit(sum);
}

void Scores::Score() {
  if (!size_) return;
  const Leaves all{sums_.data(), size_t(stride_), size_, n_sums(), family_.constants, scores_.data(), gains_.data()};
  switch (family_.kind) {
    case kInJax:
      if (callbacks_.score(all.sums, stride_, size_, all.scores, all.gains)) throw Stopped{};
      return;
    case kMean:
      return Vectorised([&](auto) { ScoreMeans(all, tabulated_); });
    case kMeanAndSpread:
      return Vectorised([&](auto) { ScoreMeansAndSpreads(all); });
    case kClasses:
      return Vectorised([&](auto) {
        ScoreClasses(all, tabulated_, family_.n_tabulated, spare_.data());
        if (by_error_) ChargeMistakes(all, spare_.data(), table_.costs);
      });
    case kRates:
      return Vectorised([&](auto) { ScoreRates(all); });
    case kPower:
      return Vectorised([&](auto) { ScorePowers(all); });
    case kEffect:
      return Vectorised([&](auto) { ScoreEffects(all, spare_.data()); });
    default:
      return ScoreHazards(all, family_.kind == kTiedHazards);
  }
}

}  // namespace bcart::short_tree
