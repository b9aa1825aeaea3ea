// A node's best split on one column, as tests/search/plain_splits.py defines it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "../../tree/tree.h"

namespace bcart::growing {

constexpr int kGainBits = 32;
constexpr int kMostOrderings = 8;

struct Columns {
  int64_t n_rows;
  int n_columns, words;
  const uint16_t* codes;  // [column][row]
  const int32_t* n_bins;
  const bool* categorical;
  const bool* has_missing;
  int64_t min_count;
  int n_classes;  // 0 for a regression
  bool deviance;
  const int64_t *target, *weights, *counts;
};

struct Split {
  double gain = -1;  // negative if there is none
  uint32_t column = 0, cut = 0;
  bool missing_left = false;
  std::vector<uint32_t> subset;  // empty on an ordered column
};

inline double RoundGain(double gain) {
  constexpr uint64_t kStep = uint64_t{1} << (52 - kGainBits);
  uint64_t bits;
  std::memcpy(&bits, &gain, sizeof bits);
  bits = (bits + kStep / 2 - 1 + (bits / kStep & 1)) & ~(kStep - 1);
  std::memcpy(&gain, &bits, sizeof bits);
  return gain;
}

// Sums are the count, the weight, and then the weighted target or each class's weight.
class Splitter {
 public:
  explicit Splitter(const Columns& table)
      : table_(table), width_(2 + std::max(table.n_classes, 1)), total_(width_), left_(width_) {
    const int most_bins = *std::max_element(table.n_bins, table.n_bins + table.n_columns) + 1;
    histogram_.resize(size_t(most_bins) * width_);
    occupied_.resize(most_bins);
  }

  // Takes up a node's rows, and says whether any split of them could be allowed.
  bool Load(const uint32_t* first, const uint32_t* end) {
    entries_.resize(end - first);
    std::fill(total_.begin(), total_.end(), 0);
    bool varies = false;
    for (const uint32_t* row = first; row < end; ++row) {
      const int64_t target = table_.target[*row], weight = table_.weights[*row];
      Entry& entry = entries_[row - first];
      entry = {*row, table_.n_classes ? 2 + int(target) : 2, table_.counts[*row], weight,
               table_.n_classes ? weight : weight * target};
      entry.AddTo(total_.data());
      varies |= target != table_.target[*first];
    }
    return varies && total_[0] / 2 >= table_.min_count;
  }

  Split Best(uint32_t column) {
    Fill(column);
    Split split;
    split.column = column;
    table_.categorical[column] ? BestSubset(split) : BestCut(split);
    for (int bin : bins_) std::fill_n(Bin(bin), width_, 0);
    return split;
  }

 private:
  struct Entry {
    uint32_t row;
    int channel;
    int64_t count, weight, amount;

    void AddTo(int64_t* sums) const { sums[0] += count, sums[1] += weight, sums[channel] += amount; }
  };

  // The best way to send the first few of an order of bins left.
  struct Prefix {
    double gain = -1;
    int length = 0;
    bool is_larger = false;
  };

  int64_t* Bin(int bin) { return histogram_.data() + size_t(bin) * width_; }

  // Leaves the occupied bins in `bins_`, in order, so that small nodes cost little.
  void Fill(uint32_t column) {
    const uint16_t* codes = table_.codes + column * table_.n_rows;
    const int missing = table_.n_bins[column];
    bins_.clear();
    if (entries_.size() > size_t(missing)) {
      for (const Entry& entry : entries_) entry.AddTo(Bin(std::min<int>(codes[entry.row], missing)));
      for (int bin = 0; bin <= missing; ++bin)
        if (*Bin(bin)) bins_.push_back(bin);
      return;
    }
    for (const Entry& entry : entries_) {
      const int bin = std::min<int>(codes[entry.row], missing);
      entry.AddTo(Bin(bin));
      occupied_[bin / 64] |= uint64_t{1} << bin % 64;
    }
    for (int word = 0; word <= missing / 64; ++word)
      for (uint64_t& bits = occupied_[word]; bits; bits &= bits - 1)
        bins_.push_back(word * 64 + __builtin_ctzll(bits));
  }

  double Gain() const {
    const double weight = total_[1], left_weight = left_[1], right_weight = total_[1] - left_[1];
    double sum = 0;
    for (int k = 2; k < width_; ++k) {
      const double left = left_[k], right = total_[k] - left_[k];
      const double left_mean = left / left_weight, right_mean = right / right_weight;
      if (table_.deviance) {
        const double mean = total_[k] / weight;
        sum += (left > 0 ? left * std::log(left_mean / mean) : 0) +
               (right > 0 ? right * std::log(right_mean / mean) : 0);
      } else {
        sum += (left_mean - right_mean) * (left_mean - right_mean);
      }
    }
    return RoundGain(table_.deviance ? 2 * std::max(sum, 0.0) : sum * left_weight * right_weight / weight);
  }

  // `start`, if given, holds rows that go left in any case.
  Prefix Scan(const std::vector<int>& order, int length, const int64_t* start) {
    for (int k = 0; k < width_; ++k) left_[k] = start ? start[k] : 0;
    Prefix best;
    for (int place = 0; place < length; ++place) {
      const int64_t* bin = Bin(order[place]);
      for (int k = 0; k < width_; ++k) left_[k] += bin[k];
      if (left_[0] < table_.min_count) continue;
      if (total_[0] - left_[0] < table_.min_count) break;
      const double gain = Gain();
      if (gain > best.gain) best = {gain, place + 1, 2 * left_[0] >= total_[0]};
    }
    return best;
  }

  void BestCut(Split& split) {
    const int missing = table_.n_bins[split.column];
    const bool any_missing = bins_.back() == missing;
    const int n_present = bins_.size() - any_missing;
    for (int side = 0; side <= int(any_missing); ++side) {
      const Prefix prefix = Scan(bins_, n_present, side ? Bin(missing) : nullptr);
      if (prefix.gain <= split.gain) continue;
      split.gain = prefix.gain;
      split.missing_left = any_missing ? side : prefix.is_larger;
      split.cut = prefix.length < n_present ? (bins_[prefix.length - 1] + bins_[prefix.length] - 1) / 2
                                            : missing - 1;
    }
  }

  void BestSubset(Split& split) {
    std::vector<int> channels(width_ - 2);
    std::iota(channels.begin(), channels.end(), 2);
    std::stable_sort(channels.begin(), channels.end(), [&](int a, int b) { return total_[a] > total_[b]; });
    channels.resize(table_.n_classes <= 2 ? 1 : std::min(table_.n_classes, kMostOrderings));
    for (int channel : channels) {
      const auto key = [&](int bin) { return std::pair(double(Bin(bin)[channel]) / Bin(bin)[1], bin); };
      std::sort(bins_.begin(), bins_.end(), [&](int a, int b) { return key(a) < key(b); });
      const Prefix prefix = Scan(bins_, bins_.size(), nullptr);
      if (prefix.gain > split.gain) Adopt(prefix, split);
    }
  }

  // Absent levels follow the larger side, and the side with the first level is the left one.
  void Adopt(const Prefix& prefix, Split& split) const {
    const int missing = table_.n_bins[split.column];
    std::vector<bool> chosen(missing + 1, prefix.is_larger);
    for (int place = 0; place < int(bins_.size()); ++place) chosen[bins_[place]] = place < prefix.length;
    split.gain = prefix.gain;
    split.missing_left = chosen[missing] == chosen[0];
    split.subset.assign(table_.words, 0);
    for (int level = 0; level < missing + table_.has_missing[split.column]; ++level)
      split.subset[level / 32] |= uint32_t{chosen[level] == chosen[0]} << level % 32;
  }

  const Columns& table_;
  const int width_;
  std::vector<int64_t> total_, left_, histogram_;
  std::vector<uint64_t> occupied_;
  std::vector<Entry> entries_;
  std::vector<int> bins_;
};

}  // namespace bcart::growing
