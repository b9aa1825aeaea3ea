#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace bcart {

// Numbers keys that are hashes already, in the order of their first visits.
class Numbering {
 public:
  int32_t Of(uint64_t key) {
    if (2 * size_ >= int64_t(slots_.size())) Grow();
    Entry& entry = Find(key);
    if (entry.number < 0) entry = {key, size_++};
    return entry.number;
  }

 private:
  struct Entry {
    uint64_t key = 0;
    int32_t number = -1;
  };

  Entry& Find(uint64_t key) {
    for (uint64_t at = key;; ++at)
      if (Entry& entry = slots_[at & (slots_.size() - 1)]; entry.number < 0 || entry.key == key) return entry;
  }
  void Grow() {
    std::vector<Entry> old(std::max<size_t>(1024, 2 * slots_.size()));
    old.swap(slots_);
    for (const Entry& entry : old)
      if (entry.number >= 0) Find(entry.key) = entry;
  }

  std::vector<Entry> slots_;
  int32_t size_ = 0;
};

}  // namespace bcart
