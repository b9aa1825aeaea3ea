// Random numbers, and a map whose keys are 64-bit hashes. Two equal hashes count as one thing.
#pragma once

#include <cstdint>
#include <vector>

namespace bcart::short_tree {

inline uint64_t Scrambled(uint64_t state) {
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
  state = (state ^ state >> 27) * 0x94D049BB133111EB;
  return state ^ state >> 31;
}

constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;

template <class... Parts>
uint64_t Hash(uint64_t key, Parts... parts) {
  ((key = Scrambled(key * kGolden + kGolden + uint64_t(parts))), ...);
  return key;
}

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Bits() { return Scrambled(state_ += kGolden); }
  double Uniform() { return ((Bits() >> 11) + 0.5) * 0x1p-53; }
  double Between(double low, double high) { return low + (high - low) * Uniform(); }
  int Below(int64_t size) { return (Bits() >> 32) * size >> 32; }

  template <class Items>
  auto OneOf(const Items& items) { return items[Below(items.size())]; }

  int ByOdds(const double* odds, int n) {
    double total = 0;
    for (int i = 0; i < n; ++i) total += odds[i];
    double left = Uniform() * total;
    for (int i = 0; i + 1 < n; ++i)
      if ((left -= odds[i]) < 0) return i;
    return n - 1;
  }

 private:
  uint64_t state_;
};

template <class Value>
class Memo {
 public:
  // The pointer holds until the next `Put`.
  const Value* Find(uint64_t key) const {
    const Slot& slot = slots_[PlaceOf(key)];
    return slot.key ? &slot.value : nullptr;
  }

  Value Put(uint64_t key, Value value) {
    if (2 * ++size_ > slots_.size()) {
      std::vector<Slot> old(4 * slots_.size());
      old.swap(slots_);
      for (const Slot& slot : old)
        if (slot.key) slots_[PlaceOf(slot.key)] = slot;
    }
    slots_[PlaceOf(key)] = {key | 1, value};
    return value;
  }

  template <class Make>
  Value Get(uint64_t key, Make make) {
    const Value* found = Find(key);
    return found ? *found : Put(key, make());
  }

 private:
  struct Slot {
    uint64_t key = 0;
    Value value{};
  };

  size_t PlaceOf(uint64_t key) const {
    const size_t mask = slots_.size() - 1;
    size_t place = key >> 1 & mask;
    while (slots_[place].key && slots_[place].key != (key | 1)) place = (place + 1) & mask;
    return place;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(256);
  size_t size_ = 0;
};

class Marks {
 public:
  bool Has(uint64_t key) const { return marks_.Find(key); }
  // Whether it is new.
  bool Add(uint64_t key) { return !Has(key) && marks_.Put(key, true); }

 private:
  Memo<bool> marks_;
};

}  // namespace bcart::short_tree
