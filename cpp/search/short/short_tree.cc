// The two jobs of the short tree's search. _short/jobs.py defines them, and _short/xla_jobs.py mirrors them.

#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "../../native/export.h"
#include "../../native/instruction_sets.h"
#include "short_scores.h"

namespace bcart::short_tree {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr double kLogTwo = 0.6931471805599453;
constexpr int kLeaf = -1, kEveryColumn = -1, kRanked = 8, kDense = -1, kDenseBits = 4;
enum Field { kColumn, kCut, kMissingLeft, kSubset };

struct Header {
  double rate;
  int32_t sample, depth, column, zoom;
};

// Kept by each thread from one call to the next.
struct Scratch {
  std::vector<uint8_t> inside, leaves[2], seen;
  std::vector<int32_t> rows, order, spare, held, rule;
  std::vector<int64_t> weights, payloads, cells, sums, all_right, level_sums;
  std::vector<uint64_t> touched;
  std::vector<double> keys;
  std::vector<std::pair<double, int>> ranking;
};

inline bool Holds(const int32_t* rule, int level) { return uint32_t(rule[kSubset + level / 32]) >> level % 32 & 1; }

template <class Model>
class Worker {
 public:
  Worker(const Table& table, Scratch& scratch)
      : t_(table), model_{table}, s_(scratch), rule_size_(kSubset + table.words) {
    const size_t n = table.n_rows + 64;
    for (auto* bytes : {&s_.inside, &s_.leaves[0], &s_.leaves[1]}) bytes->resize(n);
    for (auto* words : {&s_.rows, &s_.order, &s_.spare}) words->resize(n);
    s_.weights.resize(n), s_.payloads.resize(n);
  }

  // Writes four numbers for each node, and returns the next job.
  const int32_t* Evaluate(const int32_t* job, double* out) {
    const int32_t* node = SelectRows(job);
    std::vector<int64_t> sums(64 * model_.width());
    std::vector<double*> parents;
    // A split's sums are complete once both children's are, so they wait on a stack.
    int top = 0;
    const auto finish = [&](double* terms) {
      const int64_t* own = &sums[top * model_.width()];
      const int64_t weight = model_.Weight(own);
      const Terms found = weight >= t_.min_count ? model_.Of(own, weight) : Terms{kNever, 0};
      terms[0] = found.score, terms[1] = found.gain, terms[3] = model_.Prediction(own, weight);
    };
    return Walk(
        node,
        [&](const int32_t* begin, int n) {
          int64_t* own = &sums[top * model_.width()];
          std::fill_n(own, model_.width(), 0);
          for (int i = 0; i < n; ++i) model_.Add(own, s_.weights[begin[i]], s_.payloads[begin[i]]);
          finish(out), out[2] = 0, out += 4, ++top;
        },
        [&](const int32_t* rule, const int32_t* begin, int n_left, int n) {
          parents.push_back(out), out[2] = LogPrior(rule, begin, n_left, n), out += 4;
        },
        [&] {
          top -= 2;
          for (int c = 0; c < model_.width(); ++c) sums[top * model_.width() + c] += sums[(top + 1) * model_.width() + c];
          finish(parents.back()), parents.pop_back(), ++top;
        });
  }

  // Writes the gain, the rule and the best columns, and returns the next job.
  const int32_t* Refit(const int32_t* job, char*& out) {
    current_ = SelectRows(job);
    const int32_t* next = current_ + rule_size_;
    n_leaves_ = 0;
    for (int side = 0; side < 2; ++side) {
      n_left_ = n_leaves_;
      uint8_t* leaves = s_.leaves[side].data();
      const auto mark = [&](const int32_t* begin, int n) {
        const uint8_t leaf = n_leaves_++;
        for (int i = 0; i < n; ++i) leaves[begin[i]] = leaf;
      };
      if (*next == kLeaf) {
        std::fill_n(leaves, n_, n_leaves_++), ++next;
      } else {
        next = Walk(next, mark, [](auto...) {}, [] {});
      }
    }
    const int width = model_.width();
    s_.all_right.assign((n_leaves_ + 1) * width, 0);
    int64_t* whole = &s_.all_right[n_leaves_ * width];
    for (int i = 0; i < n_; ++i) model_.Add(&s_.all_right[s_.leaves[1][i] * width], s_.weights[i], s_.payloads[i]);
    for (int i = 0; i < n_leaves_ * width; ++i) whole[i % width] += s_.all_right[i];
    const double unsplit = Value(whole);

    best_ = kNever;
    s_.rule.assign(current_, current_ + rule_size_);
    s_.ranking.clear();
    for (int column = 0; column < t_.n_columns && model_.Weight(whole) >= n_leaves_ * t_.min_count; ++column) {
      if ((job_.column != kEveryColumn && column != job_.column) || t_.log_priors[column] == kNever) continue;
      const double value = t_.categorical[column] ? BestSubset(column) : BestCut(column);
      if (value > kNever) s_.ranking.emplace_back(-value, column);
      ClearCells();
    }
    std::sort(s_.ranking.begin(), s_.ranking.end());
    int32_t ranked[kRanked];
    for (size_t i = 0; i < kRanked; ++i) ranked[i] = i < s_.ranking.size() ? s_.ranking[i].second : -1;
    const double gain = best_ > kNever ? best_ - unsplit : kNever;
    const auto write = [&](const void* from, size_t size) { std::memcpy(out, from, size), out += size; };
    write(&gain, sizeof gain), write(s_.rule.data(), 4 * rule_size_), write(ranked, sizeof ranked);
    return next;
  }

 private:
  const int32_t* Codes(int column) const { return t_.codes + column * t_.n_rows; }
  const uint16_t* Bins(int column) const { return t_.bins + column * t_.n_rows; }

  // Calls `use` with a function from a code to whether it goes left.
  template <class Use>
  void WithTest(const int32_t* rule, Use use) const {
    if (t_.categorical[rule[kColumn]]) {
      if (t_.n_codes[rule[kColumn]] >= 32) return use([rule](int32_t code) { return Holds(rule, code); });
      return use([word = uint32_t(rule[kSubset])](int32_t code) -> bool { return word >> code & 1; });
    }
    const int32_t cut = rule[kCut], also = rule[kMissingLeft] ? t_.n_codes[rule[kColumn]] : -1;
    use([cut, also](int32_t code) -> bool { return (code <= cut) | (code == also); });
  }

  // Lists the sample's rows at the end of the job's path, and returns the job's tree.
  const int32_t* SelectRows(const int32_t* job) {
    std::memcpy(&job_, job, sizeof job_);
    job += sizeof job_ / 4;
    const int n_rows = t_.n_rows;
    const int32_t* __restrict counts = t_.counts + job_.sample * t_.n_rows;
    uint8_t* __restrict inside = s_.inside.data();
    for (int row = 0; row < n_rows; ++row) inside[row] = counts[row] > 0;
    for (int step = 0; step < job_.depth; ++step, job += rule_size_ + 1) {
      const int32_t* __restrict codes = Codes(job[kColumn]);
      const bool right = job[rule_size_];
      WithTest(job, [=](auto goes_left) {
        for (int row = 0; row < n_rows; ++row) inside[row] &= goes_left(codes[row]) ^ right;
      });
    }
    int32_t* __restrict rows = s_.rows.data();
    int n = 0;
    std::fill_n(inside + n_rows, 64, 0);
    for (int start = 0; start < n_rows; start += 64) {
      uint64_t bits = 0, flags[8];
      std::memcpy(flags, inside + start, sizeof flags);
      // The product gathers eight bytes' lowest bits in its highest byte.
      for (int i = 0; i < 8; ++i) bits |= flags[i] * 0x0102040810204080 >> 56 << 8 * i;
      for (; bits; bits &= bits - 1) rows[n++] = start + __builtin_ctzll(bits);
    }
    for (int i = 0; i < n; ++i) {
      s_.weights[i] = t_.weights[rows[i]] * counts[rows[i]];
      s_.payloads[i] = model_.Payload(rows[i], counts[rows[i]]);
    }
    n_ = n;
    return job;
  }

  // Sends the listed rows down a tree in preorder, and returns what follows the tree.
  template <class AtLeaf, class AtSplit, class AfterSplit>
  const int32_t* Walk(const int32_t* node, AtLeaf at_leaf, AtSplit at_split, AfterSplit after_split) {
    struct Span {
      int start, n;  // n is -1 for the end of a split
    } stack[200];
    std::iota(s_.order.begin(), s_.order.begin() + n_, 0);
    int top = 0;
    for (stack[top++] = {0, n_}; top;) {
      const auto [start, n] = stack[--top];
      int32_t* begin = s_.order.data() + start;
      if (n < 0) {
        after_split();
      } else if (*node == kLeaf) {
        at_leaf(begin, n), ++node;
      } else {
        const int n_left = Partition(node, begin, n);
        at_split(node, begin, n_left, n), node += rule_size_;
        stack[top++] = {0, -1}, stack[top++] = {start + n_left, n - n_left}, stack[top++] = {start, n_left};
      }
    }
    return node;
  }

  int Partition(const int32_t* rule, int32_t* __restrict begin, int n) {
    const int32_t *__restrict codes = Codes(rule[kColumn]), *__restrict rows = s_.rows.data();
    int32_t* __restrict spare = s_.spare.data();
    int n_left = 0;
    WithTest(rule, [&](auto goes_left) {
      int left = 0;
      for (int i = 0; i < n; ++i) {
        const int32_t place = begin[i];
        begin[left] = spare[i - left] = place;
        left += goes_left(codes[rows[place]]);
      }
      n_left = left;
    });
    std::copy_n(spare, n - n_left, begin + n_left);
    return n_left;
  }

  double LogCuts(int column, int gap) const {
    static const std::vector<double> logs = [] {
      std::vector<double> table(1024);
      for (size_t i = 1; i < table.size(); ++i) table[i] = std::log(i);
      return table;
    }();
    return std::max(0.0, (gap < 1024 ? logs[gap] : std::log(gap)) + t_.log_densities[column]);
  }

  // Of all the rules that divide these rows alike.
  double LogPrior(const int32_t* rule, const int32_t* begin, int n_left, int n) {
    const int column = rule[kColumn], missing = t_.n_codes[column];
    const int32_t *codes = Codes(column), *rows = s_.rows.data();
    if (t_.categorical[column]) {
      s_.seen.assign(missing + t_.has_missing[column], 0);
      for (int i = 0; i < n; ++i) s_.seen[codes[rows[begin[i]]]] = 1;
      return t_.log_priors[column] + kLogTwo * std::count(s_.seen.begin(), s_.seen.end(), 0);
    }
    int low[2], high[2], meets_missing = 0;
    for (int side = 0; side < 2; ++side) {
      int least = missing, most = -1;
      for (int i = side ? n_left : 0, end = side ? n : n_left; i < end; ++i) {
        const int code = codes[rows[begin[i]]];
        least = std::min(least, code), most = std::max(most, code == missing ? -1 : code);
        meets_missing |= code == missing;
      }
      low[side] = least, high[side] = most;
    }
    const bool two_sided = high[0] >= 0 && high[1] >= 0;
    const int gap = two_sided ? low[1] - high[0] : missing - std::max(high[0], high[1]) + std::min(low[0], low[1]);
    return t_.log_priors[column] + LogCuts(column, gap) + kLogTwo * (t_.has_missing[column] && !meets_missing);
  }

  double Value(const int64_t* sums) const {
    const int64_t weight = model_.Weight(sums);
    if (weight < t_.min_count) return kNever;
    const Terms terms = model_.Of(sums, weight);
    return terms.score + job_.rate * terms.gain;
  }

  // Under a split of two leaves, both would get the same rows, so one cell serves.
  int CellsPerBin() const { return n_leaves_ == 2 ? 1 : n_leaves_; }
  int64_t* Cell(int bin, int leaf) { return &s_.cells[(bin * CellsPerBin() + leaf) * model_.width()]; }

  // Sums the rows by bin and by the leaf that they would reach on each side. `held` lists the bins met.
  template <class BinOf>
  void FillCells(int n_bins, BinOf bin_of) {
    const int n = n_, width = model_.width(), stride = CellsPerBin();
    if (s_.cells.size() < size_t(n_bins) * stride * width) s_.cells.resize(size_t(n_bins) * stride * width);
    s_.touched.assign(n_bins, 0);
    const int32_t* __restrict rows = s_.rows.data();
    int64_t* __restrict cells = s_.cells.data();
    uint64_t* __restrict touched = s_.touched.data();
    const int64_t *__restrict weights = s_.weights.data(), *__restrict payloads = s_.payloads.data();
    const uint8_t *__restrict left = s_.leaves[0].data(), *__restrict right = s_.leaves[1].data();
    if (stride == 1) {
#pragma GCC unroll 4
      for (int i = 0; i < n; ++i) model_.Add(cells + bin_of(rows[i]) * width, weights[i], payloads[i]);
      for (int bin = 0; bin < n_bins; ++bin) touched[bin] = model_.Weight(cells + bin * width) > 0;
    } else {
      for (int i = 0; i < n; ++i) {
        int64_t* own = cells + bin_of(rows[i]) * stride * width;
        model_.Add(own + left[i] * width, weights[i], payloads[i]);
        model_.Add(own + right[i] * width, weights[i], payloads[i]);
      }
      for (int bin = 0; bin < n_bins; ++bin)
        for (int leaf = 0; leaf < stride; ++leaf)
          touched[bin] |= uint64_t{model_.Weight(cells + (bin * stride + leaf) * width) > 0} << leaf;
    }
    s_.held.resize(n_bins + 1);
    int n_held = 0;
    for (int bin = 0; bin < n_bins; ++bin) s_.held[n_held] = bin, n_held += touched[bin] != 0;
    s_.held.resize(n_held);
  }

  void ClearCells() { std::fill_n(s_.cells.data(), s_.touched.size() * CellsPerBin() * model_.width(), 0); }

  void SendAllRight() {
    s_.sums = s_.all_right;
    for (int leaf = 0; leaf < n_leaves_; ++leaf) values_[leaf] = Value(&s_.sums[leaf * model_.width()]);
  }

  // Moves a bin's rows to the left (1) or back (-1), and returns the leaves' total value.
  double Move(int bin, int64_t direction) {
    const int width = model_.width();
    const auto update = [&](int leaf, const int64_t* cell, int64_t sign) {
      int64_t* sums = &s_.sums[leaf * width];
      for (int c = 0; c < width; ++c) sums[c] += sign * cell[c];
      return values_[leaf] = Value(sums);
    };
    if (n_leaves_ == 2) return update(0, Cell(bin, 0), direction) + update(1, Cell(bin, 0), -direction);
    for (uint64_t rest = s_.touched[bin]; rest; rest &= rest - 1) {
      const int leaf = __builtin_ctzll(rest);
      update(leaf, Cell(bin, leaf), leaf < n_left_ ? direction : -direction);
    }
    return std::accumulate(values_, values_ + n_leaves_, 0.0);
  }

  // Whether a column's value is the best so far. If so, the rule is cleared for it.
  bool Leads(int column, double value) {
    if (!(value > best_)) return false;
    best_ = value;
    s_.rule.assign(rule_size_, 0), s_.rule[kColumn] = column;
    return true;
  }

  // Whether the two sides, each taken as one leaf, are in the column's order.
  bool KeepsDirection(int column) const {
    if (!t_.directions[column] || model_.width() != 2) return true;
    int64_t sides[2][2] = {};  // Only leaves of two sums can have a direction.
    for (int i = 0; i < 2 * n_leaves_; ++i) sides[i / 2 >= n_left_][i % 2] += s_.sums[i];
    const auto of = [&](const int64_t* sums) { return model_.Prediction(sums, model_.Weight(sums)); };
    return t_.directions[column] * (of(sides[1]) - of(sides[0])) >= 0;
  }

  double BestCut(int column) {
    const int extra_bits = job_.zoom == kDense ? kDenseBits : 0, zoom = std::max(job_.zoom, 0);
    const int missing = t_.n_codes[column], n_bins = std::min<int>(t_.n_bins << extra_bits, missing);
    const int shift = std::max<int>(0, t_.shifts[column] - zoom * t_.zoom_bits - extra_bits);
    // The present cut is a border between bins, so that it is among the candidates.
    const int border = column == current_[kColumn] ? current_[kCut] + 1 : 0;
    const int low = zoom ? border - (n_bins / 2 << shift) : -(-border & ((1 << shift) - 1));
    if (low == 0 && !job_.zoom) {
      FillCells(n_bins + 1, [bins = Bins(column)](int row) { return bins[row]; });
    } else {
      FillCells(n_bins + 1, [=, codes = Codes(column)](int row) {
        const int bin = std::min(std::max((codes[row] - low) >> shift, 0), n_bins - 1);
        return codes[row] == missing ? n_bins : bin;
      });
    }
    const bool meets_missing = s_.touched[n_bins];
    const int n_held = s_.held.size() - meets_missing, *held = s_.held.data();
    const bool counts_gaps = t_.shifts[column] == 0;
    double best = kNever;
    int best_place = 0, best_side = 0;
    for (int side = 0; side <= meets_missing; ++side) {
      SendAllRight();
      if (side) Move(n_bins, 1);
      for (int place = 0; place < n_held; ++place) {
        double value = Move(held[place], 1);
        const int gap = (place + 1 < n_held ? held[place + 1] : missing + held[0]) - held[place];
        if (counts_gaps && gap > 1) value += LogCuts(column, gap);
        if (value > best && (place + 1 == n_held || KeepsDirection(column)))
          best = value, best_place = place, best_side = side;
      }
    }
    best += t_.log_priors[column] + kLogTwo * (t_.has_missing[column] && !meets_missing);
    if (Leads(column, best)) {
      s_.rule[kCut] = best_place + 1 < n_held ? low + ((held[best_place] + 1) << shift) - 1 : missing - 1;
      s_.rule[kMissingLeft] = best_side;
    }
    return best;
  }

  double BestSubset(int column) {
    const int n_levels = t_.n_codes[column] + t_.has_missing[column], width = model_.width();
    FillCells(n_levels, [bins = Bins(column)](int row) { return bins[row]; });
    s_.level_sums.assign(n_levels * width, 0);
    for (int level : s_.held)
      for (int i = 0; i < (n_leaves_ == 2 ? 1 : n_left_) * width; ++i)
        s_.level_sums[level * width + i % width] += Cell(level, 0)[i];
    s_.keys.resize(n_levels);
    column == current_[kColumn] ? KeysByFlipping() : KeysByMeans();
    std::stable_sort(s_.held.begin(), s_.held.end(), [&](int a, int b) { return s_.keys[a] < s_.keys[b]; });
    SendAllRight();
    double best = kNever;
    size_t n_chosen = 0;
    for (size_t place = 0; place < s_.held.size(); ++place) {
      const double value = Move(s_.held[place], 1);
      if (value > best) best = value, n_chosen = place + 1;
    }
    best += t_.log_priors[column] + kLogTwo * (n_levels - s_.held.size());
    if (Leads(column, best))
      for (size_t i = 0; i < n_chosen; ++i) s_.rule[kSubset + s_.held[i] / 32] |= uint32_t{1} << s_.held[i] % 32;
    return best;
  }

  double LevelWeight(int level) const { return model_.Weight(&s_.level_sums[level * model_.width()]); }

  // What each row of a level gains on the right, with the other levels where the present rule puts them.
  void KeysByFlipping() {
    SendAllRight();
    double present = kNever;
    for (int level : s_.held)
      if (Holds(current_, level)) present = Move(level, 1);
    if (present == kNever) return KeysByMeans();
    for (int level : s_.held) {
      const int to_left = Holds(current_, level) ? -1 : 1;
      s_.keys[level] = to_left * (present - Move(level, to_left)) / LevelWeight(level);
      Move(level, -to_left);
    }
  }

  // Each level's means, projected on those of the level that stands out most.
  void KeysByMeans() {
    const int width = model_.width(), n_means = t_.n_classes ? width : 2;
    const int64_t* whole = &s_.all_right[n_leaves_ * width];
    const double weight = model_.Weight(whole);
    const auto product = [&](int a, int b) {
      const double weight_a = LevelWeight(a), weight_b = LevelWeight(b);
      double total = 0;
      for (int c = 1; c < n_means; ++c)
        total += (s_.level_sums[a * width + c] / weight_a - whole[c] / weight) *
                 (s_.level_sums[b * width + c] / weight_b - whole[c] / weight);
      return total;
    };
    int outlier = s_.held[0];
    for (int level : s_.held) {
      s_.keys[level] = LevelWeight(level) * product(level, level);
      if (s_.keys[level] > s_.keys[outlier]) outlier = level;
    }
    for (int level : s_.held) s_.keys[level] = product(level, outlier);
  }

  const Table& t_;
  const Model model_;
  Scratch& s_;
  const int rule_size_;
  Header job_;
  const int32_t* current_;
  int n_, n_leaves_, n_left_;
  double best_, values_[64];
};

template <class Work>
void WithWorker(const Table& table, Work work) {
  thread_local Scratch scratch;
  const auto run = [&](auto worker) {
    // AVX-512 gains nothing here, and would add to the time that a build takes.
#if defined(__x86_64__)
    if (BestInstructionSet() != kPortable) return RunWith(Avx2{}, [&] { work(worker); });
#endif
    work(worker);
  };
  if (table.min_samples_arm) return run(Worker<Effects>(table, scratch));
  if (table.n_classes == 0) return run(Worker<Normal>(table, scratch));
  if (table.n_classes == 2) return run(Worker<Classes<2>>(table, scratch));
  run(Worker<Classes<0>>(table, scratch));
}

}  // namespace

BCART_EXPORT void bcart_short_evaluate(const Table* table, const int32_t* jobs, int n_jobs, double* out, int room) {
  WithWorker(*table, [&](auto& worker) {
    for (int job = 0; job < n_jobs; ++job) jobs = worker.Evaluate(jobs, out + job * room);
  });
}

BCART_EXPORT void bcart_short_refit(const Table* table, const int32_t* jobs, int n_jobs, char* out) {
  WithWorker(*table, [&](auto& worker) {
    for (int job = 0; job < n_jobs; ++job) jobs = worker.Refit(jobs, out);
  });
}

}  // namespace bcart::short_tree
