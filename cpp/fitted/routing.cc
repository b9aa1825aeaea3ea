// What `_fitted/routing.py` calls. A tree's nodes are numbered from the left: leaf i is 2i, and split i is 2i + 1.

#include <map>
#include <vector>

#include "../native/export.h"
#include "../native/instruction_sets.h"
#include "../tree/tree.h"

namespace bcart {
namespace {

constexpr int64_t kRowsAtOnce = 4096;
constexpr size_t kMostSides = 1024;

enum Strategy { kLearned, kSurrogate, kStop };  // as `MISSING_STRATEGIES`

struct Rules {
  const uint32_t *tests, *subsets;
  int64_t words;

  Rule At(int64_t index) const {
    const uint32_t test = tests[index], *subset = subsets + index * words;
    const bool has_levels = std::any_of(subset, subset + words, [](uint32_t word) { return word; });
    return {test >> kColumnShift, test & 0xFFFF, (test >> kMissingBit & 1) != 0, has_levels ? subset : nullptr};
  }
};

struct Batch {
  const uint16_t* codes;  // [column][stride]
  int64_t stride;
  const int64_t* n_bins;  // by column
  int64_t strategy;
  Rules rules, stand_ins;  // [tree][slot], and [tree][slot][rank]
  int64_t n_ranks;
  const bool *is_flipped, *exists;  // of each stand-in

  const uint16_t* CodesOf(const Rule& rule) const { return codes + rule.column * stride; }

  // "Missing or not" can be answered for every row.
  bool NeedsValue(const Rule& rule) const {
    int64_t held = rule.subset ? 0 : rule.cut + 1;
    for (int level = 0; rule.subset && level < n_bins[rule.column]; ++level) held += rule.HoldsLevel(level);
    return held > 0 && held < n_bins[rule.column];
  }

  bool StandInSendsLeft(int64_t split, int64_t row, bool otherwise) const {
    for (int64_t at = split * n_ranks; at < (split + 1) * n_ranks; ++at) {
      if (!exists[at]) continue;
      const Rule rule = stand_ins.At(at);
      const uint16_t code = CodesOf(rule)[row];
      if (code != kMissing || !NeedsValue(rule)) return rule.GoesLeft(code) != is_flipped[at];
    }
    return otherwise;
  }
};

// Some rows, and what all the trees of a batch ask of them alike.
class Block {
 public:
  Block(const Batch& batch, int64_t start, int n) : batch_(batch), start_(start), n_(n) {}

  // Parents come first, so the rows at a split are those whose end so far is its first leaf.
  void Divide(int64_t split, uint16_t first, uint16_t right, uint16_t* __restrict ends) {
    const Rule rule = batch_.rules.At(split);
    const auto send = [=, n = n_, step = uint16_t(right - first)](const uint16_t* __restrict codes, uint16_t cut,
                                                                  uint16_t shift) {
      for (int i = 0; i < n; ++i)
        ends[i] += step & -uint16_t(ends[i] == first) & -uint16_t(uint16_t(codes[i] + shift) > cut);
    };
    // Adding 1 wraps a missing value round to the least code.
    rule.subset ? send(SidesOf(rule), 0, 0)
                : send(batch_.CodesOf(rule) + start_, rule.cut + rule.missing_left, rule.missing_left);
    if (batch_.strategy == kLearned || !batch_.NeedsValue(rule)) return;
    for (int i : MissingIn(rule))
      if (ends[i] == (rule.missing_left ? first : right))
        ends[i] = batch_.strategy == kStop                                        ? right - 1
                  : batch_.StandInSendsLeft(split, start_ + i, rule.missing_left) ? first
                                                                                  : right;
  }

 private:
  // 1 for each row that a rule on levels sends right.
  const uint16_t* SidesOf(const Rule& rule) {
    std::vector<uint32_t> key(rule.subset, rule.subset + batch_.rules.words);
    key.push_back(2 * rule.column + rule.missing_left);
    if (sides_.size() > kMostSides) sides_.clear();
    std::vector<uint16_t>& sides = sides_[key];
    if (!sides.empty()) return sides.data();
    const uint16_t n_bins = batch_.n_bins[rule.column], *codes = batch_.CodesOf(rule) + start_;
    std::vector<uint16_t> by_level(n_bins + 1, !rule.missing_left);
    for (int level = 0; level < n_bins; ++level) by_level[level] = !rule.HoldsLevel(level);
    sides.resize(n_);
    for (int i = 0; i < n_; ++i) sides[i] = by_level[std::min(codes[i], n_bins)];
    return sides.data();
  }

  const std::vector<int>& MissingIn(const Rule& rule) {
    const auto [found, is_new] = missing_.try_emplace(rule.column);
    for (int i = 0; i < n_ && is_new; ++i)
      if (batch_.CodesOf(rule)[start_ + i] == kMissing) found->second.push_back(i);
    return found->second;
  }

  const Batch& batch_;
  const int64_t start_;
  const int n_;
  std::map<std::vector<uint32_t>, std::vector<uint16_t>> sides_;
  std::map<uint32_t, std::vector<int>> missing_;  // by column
};

}  // namespace

// `ends` is `[tree][row]`, and starts at 0.
BCART_EXPORT void bcart_route(const Batch* batch, int64_t n_rows, int64_t n_trees, int64_t padding,
                              const uint32_t* positions, const int32_t* n_leaves, uint16_t* ends) {
  Vectorised([&](auto ops) {
    for (int64_t start = 0; start < n_rows; start += kRowsAtOnce) {
      Block block(*batch, start, std::min(kRowsAtOnce, n_rows - start));
      for (int64_t index = 0; index < n_trees; ++index) {
        const Tree tree{positions + index * padding, nullptr, nullptr, 0, int(padding), n_leaves[index], nullptr};
        tree.EachSplitUnder<decltype(ops)>(1, {0, tree.n_leaves - 1}, [&](Span span, int slot) {
          block.Divide(index * padding + slot, 2 * span.first, 2 * slot + 2, ends + index * n_rows + start);
          return true;
        });
      }
    }
  });
}

// Adds each row's weight to `shared[tree][its first leaf][its leaf in that tree]`.
BCART_EXPORT void bcart_overlap(int64_t n_rows, int64_t n_trees, int64_t height, int64_t width, const int32_t* first,
                                const int32_t* second, const double* weights, double* shared) {
  for (int64_t tree = 0; tree < n_trees; ++tree, second += n_rows, shared += height * width)
    for (int64_t row = 0; row < n_rows; ++row) shared[first[row] * width + second[row]] += weights[row];
}

}  // namespace bcart
