// The sums of recent sets of rows. A search moves cuts a little at a time, so most sets differ from
// a recent one, or from their parent, in far fewer rows than they hold.
#pragma once

#include <array>

#include "row_loops.h"

namespace bcart::short_tree {

class RecentSums {
 public:
  struct Entry {
    RowSet rows;
    std::vector<int64_t> cells;
    int kind;
  };

  explicit RecentSums(size_t capacity) : capacity_(capacity) {}

  // The entry that was kept under a key, of one of two kinds.
  const Entry* Find(uint64_t key, int kind, int other_kind) {
    for (size_t i = 0; i < tags_.size(); ++i)
      if (tags_[i].key == key && (tags_[i].kind == kind || tags_[i].kind == other_kind)) return Used(i);
    return nullptr;
  }

  // The likest entry of one of two kinds, if starting from it is less work than starting from nothing.
  const Entry* Nearest(const RowSet& rows, int kind, int other_kind) {
    if (entries_.empty()) return nullptr;
    const Sketch own = SketchOf(rows);
    int least = 0, best = -1;
    for (uint64_t word : own) least += __builtin_popcountll(word);
    for (size_t i = 0; i < tags_.size(); ++i) {
      if (tags_[i].kind != kind && tags_[i].kind != other_kind) continue;
      int distance = 0;
      for (int word = 0; word < kSketchWords; ++word) distance += __builtin_popcountll(own[word] ^ sketches_[i][word]);
      const bool is_newer = distance == least && best >= 0 && tags_[i].used > tags_[best].used;
      if (distance < least || is_newer) least = distance, best = i;
    }
    return best < 0 ? nullptr : Used(best);
  }

  void Clear() { entries_.clear(), sketches_.clear(), tags_.clear(); }

  // It takes over `rows`, and leaves them as anything.
  void Keep(RowSet& rows, uint64_t key, int kind, const int64_t* cells, size_t n_cells) {
    if (!capacity_) return;
    size_t at = entries_.size();
    if (at < capacity_) {
      entries_.emplace_back(), sketches_.emplace_back(), tags_.emplace_back();
    } else {
      const auto is_older = [](const Tag& first, const Tag& second) { return first.used < second.used; };
      at = std::min_element(tags_.begin(), tags_.end(), is_older) - tags_.begin();
    }
    sketches_[at] = SketchOf(rows), tags_[at] = {kind, key, ++clock_}, entries_[at].kind = kind;
    entries_[at].rows.swap(rows), entries_[at].cells.assign(cells, cells + n_cells);
  }

  // Rows are in the order of their hashes, so the first thousand are a sample of them all.
  static constexpr int kSketchWords = 16;

 private:
  using Sketch = std::array<uint64_t, kSketchWords>;
  struct Tag {
    int kind;
    uint64_t key, used;
  };

  const Entry* Used(size_t at) { return tags_[at].used = ++clock_, &entries_[at]; }

  static Sketch SketchOf(const RowSet& rows) {
    Sketch sketch;
    std::copy_n(rows.begin(), kSketchWords, sketch.begin());
    return sketch;
  }

  const size_t capacity_;
  uint64_t clock_ = 0;
  std::vector<Entry> entries_;
  std::vector<Sketch> sketches_;
  std::vector<Tag> tags_;
};

}  // namespace bcart::short_tree
