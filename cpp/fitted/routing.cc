// What `_fitted/routing.py` calls. A tree's nodes are numbered from the left: leaf i is 2i, and split i is 2i + 1.

#include "../native/export.h"
#include "../native/instruction_sets.h"
#include "../tree/tree.h"

namespace bcart {
namespace {

constexpr int64_t kRowsAtOnce = 4096;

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

// Parents come first, so the rows at a split are those whose end so far is its first leaf.
void Divide(const Batch& batch, int64_t split, uint16_t first, uint16_t right, int64_t start, int n,
            uint16_t* __restrict ends) {
  const Rule rule = batch.rules.At(split);
  const uint16_t* __restrict codes = batch.CodesOf(rule) + start;
  const auto send = [&](auto goes_right) {
    const uint16_t step = right - first;
    for (int i = 0; i < n; ++i) ends[i] += step & -uint16_t((ends[i] == first) & goes_right(codes[i]));
  };
  if (!rule.subset) {  // Adding 1 wraps a missing value round to the least code.
    const uint16_t shift = rule.missing_left, cut = rule.cut + shift;
    send([=](uint16_t code) { return uint16_t(code + shift) > cut; });
  } else {
    const auto send_levels = [&](auto word_of) {
      send([=, missing_right = !rule.missing_left](uint32_t code) {
        return bool(((code == kMissing) & missing_right) | ((code != kMissing) & ~word_of(code) >> code % 32 & 1));
      });
    };
    const uint32_t last = batch.rules.words - 1;
    if (batch.n_bins[rule.column] < 32) {
      send_levels([word = rule.subset[0]](uint32_t) { return word; });
    } else {
      send_levels([=](uint32_t code) { return rule.subset[std::min(code / 32, last)]; });
    }
  }
  if (batch.strategy == kLearned || !std::count(codes, codes + n, kMissing) || !batch.NeedsValue(rule)) return;
  for (int i = 0; i < n; ++i)
    if (codes[i] == kMissing && ends[i] == (rule.missing_left ? first : right))
      ends[i] = batch.strategy == kStop                                       ? right - 1
                : batch.StandInSendsLeft(split, start + i, rule.missing_left) ? first
                                                                              : right;
}

}  // namespace

// `ends` is `[tree][row]`, and starts at 0.
BCART_EXPORT void bcart_route(const Batch* batch, int64_t n_rows, int64_t n_trees, int64_t padding,
                              const uint32_t* positions, const int32_t* n_leaves, uint16_t* ends) {
  Vectorised([&](auto ops) {
    for (int64_t index = 0; index < n_trees; ++index) {
      const Tree tree{positions + index * padding, nullptr, nullptr, 0, int(padding), n_leaves[index], nullptr};
      for (int64_t start = 0; start < n_rows; start += kRowsAtOnce)
        tree.EachSplitUnder<decltype(ops)>(1, {0, tree.n_leaves - 1}, [&](Span span, int slot) {
          Divide(*batch, index * padding + slot, 2 * span.first, 2 * slot + 2, start,
                 std::min(kRowsAtOnce, n_rows - start), ends + index * n_rows + start);
          return true;
        });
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
