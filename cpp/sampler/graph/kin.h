// Sets of rows that differ in only a few are kin, and pool how often they took each rule.
//
// A cut that moves by one row makes every set below it a new one, so most sets are met only once or twice. Their kin
// say which rules they lack, and how much of their weight those would have had.
#pragma once

#include "numbering.h"
#include "row_sets.h"

namespace bcart {

// The memory of choices, by their numbers.
class ChoiceStore {
 public:
  explicit ChoiceStore(int words) : stride_(Choices::Stride(words)) {}

  int32_t size() const { return words_.size() / stride_; }
  uint32_t* Append() { return &*words_.insert(words_.end(), stride_, 0); }
  const uint32_t* WordsOf(int32_t number) const { return &words_[size_t(number) * stride_]; }
  const Choice& operator[](int32_t number) const { return *reinterpret_cast<const Choice*>(WordsOf(number)); }
  uint64_t Hash(int32_t number, uint64_t key) const {
    for (int word = 0; word < stride_; ++word) key = Fold(Mix(key), WordsOf(number)[word]);
    return key;
  }

 private:
  const int stride_;
  std::vector<uint32_t> words_;
};

class Kindred {
 public:
  static constexpr int32_t kNone = -1;

  // One choice of one kin's.
  struct Entry {
    int32_t kin, choice;
    std::array<int32_t, 2> sides;  // their kin
    double visits;
    uint32_t chance;
  };

  Kindred(const RuleSpace& space, int words, const ChoiceStore& choices)
      : space_(space), words_(words), choices_(choices), kin_(1) {}

  size_t size() const { return kin_.size(); }
  Entry& EntryAt(int32_t number) { return entries_[number]; }

  // Sides are kin if those of one kin's like rules. `known` has the kin of a side that was met by another path.
  std::array<int32_t, 2> Sides(int32_t kin, RowSets& row_sets, uint32_t position, const Slot& rule, int n_smaller,
                               std::array<int32_t, 2> known) {
    int nearest = kNone, least = std::max(kFewRows, kAlike * n_smaller) + 1;
    for (int32_t at = kin_[kin].first_zone; at != kNone; at = zones_[at].next)
      if (const Slot leader = zones_[at].leader.View(words_); leader.Column() == rule.Column())
        if (const int differing = row_sets.CountDiffering(position, leader); differing < least)
          least = differing, nearest = at;
    if (nearest != kNone) return zones_[nearest].sides;
    for (int32_t& side : known)
      if (side == kNone) side = kin_.size(), kin_.emplace_back();
    const int32_t next = std::exchange(kin_[kin].first_zone, zones_.size());
    zones_.push_back({{}, known, next}), zones_.back().leader.View(words_).Take(rule);
    return known;
  }

  int32_t EntryOf(int32_t kin, int32_t choice, std::array<int32_t, 2> sides) {
    const size_t number = entry_numbers_.Of(choices_.Hash(choice, kin));
    if (number == entries_.size()) entries_.push_back({kin, choice, sides});
    return number;
  }

  void ForgetVisits() {
    for (Entry& entry : entries_) entry.visits = 0;
    for (Kin& kin : kin_) kin.leaf_visits = 0;
  }
  void VisitLeaf(int32_t kin, double visits) { kin_[kin].leaf_visits += visits; }

  // Turns visits into chances, for at most so many of the most visited entries.
  void Settle(size_t most) {
    order_.clear();
    for (size_t number = 0; number < entries_.size(); ++number) order_.push_back(number);
    if (order_.size() > most) {
      std::nth_element(order_.begin(), order_.begin() + most, order_.end(), [&](int32_t one, int32_t other) {
        return std::pair(entries_[one].visits, other) > std::pair(entries_[other].visits, one);
      });
      order_.resize(most);
    }
    const auto key = [&](int32_t at) { return std::tuple(entries_[at].kin, ColumnOf(at), at); };
    std::sort(order_.begin(), order_.end(), [&](int32_t one, int32_t other) { return key(one) < key(other); });
    int32_t end = 0;
    for (size_t number = 0; number < kin_.size(); ++number) {
      Kin& kin = kin_[number];
      double total = kin.leaf_visits + kLeafVisits;
      for (kin.first = end; size_t(end) < order_.size() && size_t(entries_[order_[end]].kin) == number; ++end)
        total += entries_[order_[end]].visits;
      kin.end = end, kin.leaf_chance = Choice::kSure;
      for (int32_t at = kin.first; at < end; ++at) {
        Entry& entry = entries_[order_[at]];
        kin.leaf_chance -= entry.chance = 1 + entry.visits / total * (Choice::kSure - 1 - (end - kin.first));
      }
    }
  }

  // After `Settle`.
  double ChanceOfLeaf(int32_t kin) const { return 1. * kin_[kin].leaf_chance / Choice::kSure; }
  double ChanceOf(int32_t kin, const Choice& choice) const {
    const int column = choice.test >> kColumnShift;
    const auto first = order_.begin() + kin_[kin].first, end = order_.begin() + kin_[kin].end;
    auto at = std::partition_point(first, end, [&](int32_t own) { return ColumnOf(own) < column; });
    double total = 0;
    for (; at != end && ColumnOf(*at) == column; ++at)
      total += entries_[*at].chance * choices_[entries_[*at].choice].ShareIn(choice, space_, words_);
    return total / Choice::kSure;
  }
  int CountEntries(int32_t kin) const { return kin_[kin].end - kin_[kin].first; }
  const Entry& NthEntry(int32_t kin, int index) const { return entries_[order_[kin_[kin].first + index]]; }

 private:
  // Like rules differ in at most a few rows, or this share of the smaller side.
  static constexpr double kFewRows = 3, kAlike = 0.12;
  static constexpr double kLeafVisits = 0.01;  // which every kin is given

  struct Kin {
    int32_t first_zone = kNone, first = 0, end = 0;  // Its entries are those between, in `order_`.
    uint32_t leaf_chance = Choice::kSure;
    double leaf_visits = 0;
  };
  // The rules of a kin that are like the first of them.
  struct Zone {
    SpareRule leader;
    std::array<int32_t, 2> sides;
    int32_t next;
  };

  int ColumnOf(int32_t entry) const { return choices_[entries_[entry].choice].test >> kColumnShift; }

  const RuleSpace& space_;
  const int words_;
  const ChoiceStore& choices_;
  std::vector<Kin> kin_;  // the root's first
  std::vector<Zone> zones_;
  Numbering entry_numbers_;
  std::vector<Entry> entries_;
  std::vector<int32_t> order_;
};

}  // namespace bcart
