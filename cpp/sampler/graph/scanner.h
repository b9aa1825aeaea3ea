// The best rule on a column for some rows, above two leaves or above two given subtrees.
#pragma once

#include "leaf_weights.h"
#include "row_sets.h"

namespace bcart {

// A subset need not hold the first level, until the rule goes into a tree.
struct HeldRule {
  uint32_t test;
  uint64_t levels;

  int Column() const { return test >> kColumnShift; }
};

struct Fit {
  HeldRule rule;
  double leaves;  // their log weight
  double rules;   // the log prior of this rule, and of its column's others in proportion to their fit
};

template <bool kIsNormal>
class Scanner {
 public:
  static constexpr double kNegligible = 6;  // in log weight, behind the best

  Scanner(const RuleSpace& space, int n_columns, const PackedRows& table, const LeafWeights<kIsNormal>& weight)
      : space_(space), table_(table), weight_(weight), rows_(table.n_rows), next_(table.n_rows), leaves_(table.n_rows),
        all_(Width()), spare_(2 * Width()) {
    const int n_bins = *std::max_element(space.n_bins, space.n_bins + n_columns) + 1;
    held_.resize((n_bins + 63) / 64), bins_.resize(n_bins + 1), values_.resize(2 * n_bins);
    heads_.assign(n_bins, -1), histogram_.resize(n_bins * Width());
  }

  // Makes these the rows to scan, and returns their log weight as one leaf.
  double Read(const Bits& rows) {
    int count = 0;
    int64_t own[2] = {}, *all = kIsNormal ? own : all_.data();
    std::fill_n(all, Width(), 0);
    rows.Each([&](int row) { rows_[count++] = row, Add(all, Of(row)); });
    if (kIsNormal) all_[0] = own[0], all_[1] = own[1];
    n_rows_ = count;
    return all[0] < table_.min_count ? kStarved : weight_(all);
  }
  int n_rows() const { return n_rows_; }

  // Other rules are counted only if the fit can come near `bar`.
  __attribute__((flatten)) Fit Stump(int column, double bar) {
    Bin(column, [&](int row, int bin) { Add(&histogram_[bin * Width()], Of(row)); });
    int64_t own[4], *left = kIsNormal ? own : spare_.data(), *right = left + Width();
    for (int at = 0; at < Width(); ++at) left[at] = 0, right[at] = all_[at];
    const auto move = [&](int bin, int way) {
      Add(left, &histogram_[bin * Width()], way), Add(right, &histogram_[bin * Width()], -way);
      return weight_(left) + weight_(right);
    };
    const Fit fit = space_.categorical[column] ? Subset(column, AboveTheMean(), move) : Cut(column, nullptr, bar, move);
    for (int index = 0; index < n_held_; ++index) std::fill_n(&histogram_[bins_[index] * Width()], Width(), 0);
    return fit;
  }

  // Before `Above`, each row is put in a leaf of each subtree. The left one's leaves come first.
  void Place(const Bits& rows, int side, int leaf) {
    if (sums_.size() <= size_t(leaf) * Width()) sums_.resize((leaf + 1) * Width()), scores_.resize(leaf + 1);
    int64_t own[2], *sums = kIsNormal ? own : spare_.data();
    std::fill_n(sums, Width(), 0);
    rows.Each([&](int row) { leaves_[row][side] = leaf, Add(sums, Of(row)); });
    if (!leaf) alone_[0] = alone_[1] = total_ = 0;
    alone_[side] += scores_[leaf] = weight_(sums);
    if (!side) std::fill_n(sums, Width(), 0), scores_[leaf] = weight_(sums);
    std::copy_n(sums, Width(), &sums_[leaf * Width()]), total_ += scores_[leaf];
  }
  // The log weight of a subtree's leaves, if it had all the rows.
  double Alone(int side) const { return alone_[side]; }

  // It keeps the rule unless another on its column is better.
  __attribute__((flatten)) Fit Above(const HeldRule& rule) {
    const int column = rule.Column();
    Bin(column, [&](int row, int bin) { next_[row] = std::exchange(heads_[bin], row); });
    double total = total_;
    const auto move = [&](int bin, int way) {
      for (int row = heads_[bin]; row >= 0; row = next_[row])
        for (const int side : {0, 1}) {
          const int leaf = leaves_[row][side];
          Add(&sums_[leaf * Width()], Of(row), side ? -way : way);
          const double score = weight_(&sums_[leaf * Width()]);
          total += score - std::exchange(scores_[leaf], score);
        }
      return total;
    };
    const Fit fit =
        space_.categorical[column] ? Subset(column, rule.levels, move) : Cut(column, &rule, -INFINITY, move);
    for (int index = 0; index < n_held_; ++index) heads_[bins_[index]] = -1;
    return fit;
  }

 private:
  int Width() const { return kIsNormal ? 2 : table_.n_statistics; }
  const int64_t* Of(int row) const { return table_.statistics + row * Width(); }
  void Add(int64_t* __restrict to, const int64_t* __restrict from, int way = 1) const {
    for (int at = 0; at < Width(); ++at) to[at] += way * from[at];
  }

  // Lists the bins that hold rows. Missing values have the last.
  template <class Take>
  void Bin(int column, Take take) {
    const uint16_t* codes = table_.codes + column * table_.stride;
    const int missing = space_.n_bins[column], n_rows = n_rows_;
    for (int index = 0; index < n_rows; ++index) {
      const int row = rows_[index], bin = std::min<int>(codes[row], missing);
      take(row, bin), held_[bin >> 6] |= uint64_t{1} << (bin & 63);
    }
    int count = 0;
    for (int word = 0; word <= missing >> 6; ++word)
      for (uint64_t bits = std::exchange(held_[word], 0); bits; bits &= bits - 1)
        bins_[count++] = 64 * word + __builtin_ctzll(bits);
    n_held_ = count, bins_[count] = missing;
  }

  // `move(bin, way)` sends a bin left, or back, and returns the leaves' log weight. All start on the right.
  template <class Move>
  Fit Cut(int column, const HeldRule* old, double bar, Move move) {
    const bool has_missing = bins_[n_held_ - 1] == space_.n_bins[column];
    const int n_gaps = n_held_ - has_missing, n_values = n_gaps << has_missing;
    double peak = -INFINITY;
    for (int gap = 0; gap < n_gaps; ++gap) peak = std::max(peak, values_[gap] = move(bins_[gap], 1));
    for (int gap = n_gaps; has_missing && gap--;)
      peak = std::max(peak, values_[n_gaps + gap] = move(bins_[gap + 1], gap + 1 < n_gaps ? -1 : 1));
    if (!(peak + space_.log_prior[column] > bar - kNegligible)) return {{}, -INFINITY, 0};
    double total = 0;
    int best = 0;
    for (int index = 0; index < n_values; ++index) {
      if (values_[index] < peak - kNegligible) continue;
      const int gap = index < n_gaps ? index : index - n_gaps;
      total += (bins_[gap + 1] - bins_[gap]) * std::exp(float(values_[index] - peak));
      best = values_[index] == peak ? index : best;
    }
    if (space_.has_missing[column] && !has_missing) total *= 2;
    const uint32_t side = (best >= n_gaps) * Choice::kSide, lowest = bins_[best % n_gaps];
    const uint32_t first = column << kColumnShift | side | lowest, n_cuts = bins_[best % n_gaps + 1] - lowest;
    const bool stays = old && (old->test & ~(!has_missing * Choice::kSide)) - first < n_cuts;
    return {stays ? *old : HeldRule{first + (n_cuts - 1) / 2}, peak, space_.log_prior[column] + std::log(total)};
  }

  // Climbs from some levels, by moving one at a time.
  template <class Move>
  Fit Subset(int column, uint64_t levels, Move move) {
    move(bins_[0], 1);
    double peak = move(bins_[0], -1), spread = 0;
    for (int index = 0; index < n_held_; ++index)
      if (levels >> bins_[index] & 1) peak = move(bins_[index], 1);
    for (int index = 0, n_stayed = 0; n_stayed < n_held_; index = (index + 1) % n_held_) {
      const int bin = bins_[index], way = levels >> bin & 1 ? -1 : 1;
      if (const double value = move(bin, way); value > peak + kRounding) {
        spread = std::log1p(std::exp(peak - value)), peak = value, levels ^= uint64_t{1} << bin, n_stayed = 1;
      } else {
        spread += value > peak - kNegligible ? std::log1p(std::exp(value - peak)) : 0, move(bin, -way), ++n_stayed;
      }
    }
    const int n_absent = space_.n_bins[column] + space_.has_missing[column] - n_held_;
    return {{uint32_t(column) << kColumnShift, levels}, peak, space_.log_prior[column] + spread + n_absent * M_LN2};
  }

  // The levels that have more than their share of one statistic.
  uint64_t AboveTheMean() {
    const int at = 1 + turn_++ % (Width() - 1);
    uint64_t levels = 0;
    for (int index = 0; index < n_held_; ++index)
      if (const int64_t* sums = &histogram_[bins_[index] * Width()]; 1. * sums[at] * all_[0] > 1. * all_[at] * sums[0])
        levels |= uint64_t{1} << bins_[index];
    return levels;
  }

  const RuleSpace& space_;
  const PackedRows& table_;
  const LeafWeights<kIsNormal>& weight_;
  std::vector<int32_t> rows_, next_, bins_, heads_;  // A bin's rows are a list, from its head.
  std::vector<std::array<int32_t, 2>> leaves_;
  std::vector<uint64_t> held_;
  std::vector<int64_t> all_, spare_, histogram_, sums_;
  std::vector<double> values_, scores_;
  double alone_[2] = {}, total_ = 0;
  int n_rows_ = 0, n_held_ = 0;
  unsigned turn_ = 0;
};

}  // namespace bcart
