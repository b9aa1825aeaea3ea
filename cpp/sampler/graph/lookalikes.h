// Finds earlier sets of rows that are much like a new one, by bands of min-hashes (Broder, 1997).
#pragma once

#include "row_sets.h"

namespace bcart {

class Lookalikes {
 public:
  Lookalikes(int n_rows, Counter& randoms) : hashes_(n_rows), buckets_(kBuckets, -1) {
    for (Hashes& own : hashes_)
      for (int16_t& hash : own) hash = randoms.Word();
  }

  // Sets are numbered as they come.
  void Add(const Bits& rows) {
    Hashes least;
    least.fill(INT16_MAX);
    rows.Each([&](int row) {
      for (size_t at = 0; at < least.size(); ++at) least[at] = std::min(least[at], hashes_[row][at]);
    });
    Set& set = sets_.emplace_back(Set{{rows.words, rows.words + rows.n_words}, rows.CountCommon(rows.words)});
    for (int band = 0; band < kBands; ++band) {
      uint64_t key = band;
      for (int at = 0; at < kInABand; ++at) key = Fold(key, least[kInABand * band + at]);
      set.buckets[band] = key % kBuckets;
    }
  }

  // A bucket holds only the set that has earned the highest rank.
  void Rank(int32_t number, int rank) {
    sets_[number].rank = rank;
    for (const uint32_t bucket : sets_[number].buckets)
      if (int32_t& held = buckets_[bucket]; held < 0 || sets_[held].rank <= rank) held = number;
  }

  // Calls `visit(other, likeness)`, with the share of the two sets' rows that both hold.
  template <class Visit>
  void EachLike(int32_t number, const Bits& rows, Visit visit) const {
    for (const uint32_t bucket : sets_[number].buckets) {
      const int32_t other = buckets_[bucket];
      if (other < 0 || other == number) continue;
      const double shared = rows.CountCommon(sets_[other].words.data());
      visit(other, shared / (sets_[number].n_rows + sets_[other].n_rows - shared));
    }
  }

 private:
  static constexpr int kBands = 8, kInABand = 4, kBuckets = 1 << 18;

  using Hashes = std::array<int16_t, kBands * kInABand>;
  struct Set {
    std::vector<uint64_t> words;
    int n_rows, rank = 0;
    std::array<uint32_t, kBands> buckets = {};
  };

  std::vector<Hashes> hashes_;
  std::vector<int32_t> buckets_;
  std::vector<Set> sets_;
};

}  // namespace bcart
