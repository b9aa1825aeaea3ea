#include "scanner.h"

namespace bcart::short_tree {
namespace {

constexpr size_t kMostCells = 1 << 23;  // Past that, columns are scanned one at a time.
constexpr int kDenseBits = 4, kNeighbours = 2;
// The share of the rows on the left at which a cut becomes another order of evenness. An outlier makes
// an uneven cut seem best, and would otherwise hide a real one on its column.
constexpr double kTierShares[] = {1. / 64, 1. / 16, 1. / 4, 3. / 4, 15. / 16, 63. / 64};
constexpr int kTiers = std::size(kTierShares) + 1;

template <class Value>
Value* Room(std::vector<Value>& values, size_t size) {
  if (values.size() < size) values.resize(size);
  return values.data();
}

// AVX2 cannot convert whole numbers of 64 bits, but can add their halves.
inline double AsDouble(int64_t value) {
  const double high = BitsAs<double>(uint64_t(value) >> 32 ^ 0x4530000080000000);
  return high - (0x1p84 + 0x1p63 + 0x1p52) + BitsAs<double>((value & 0xFFFFFFFF) | 0x4330000000000000);
}

// Four at a time, so that none waits for the last.
double Largest(const double* values, int n) {
  double most[4] = {kNever, kNever, kNever, kNever};
  int i = 0;
  for (; i + 4 <= n; i += 4)
    for (int lane = 0; lane < 4; ++lane) most[lane] = std::max(most[lane], values[i + lane]);
  for (; i < n; ++i) most[0] = std::max(most[0], values[i]);
  return std::max(std::max(most[0], most[1]), std::max(most[2], most[3]));
}

}  // namespace

Scanner::Scanner(const SearchTable& table, const Sample& sample, const Callbacks& callbacks, Drafts& drafts,
                 Passes& passes)
    : table_(table),
      sample_(sample),
      drafts_(drafts),
      passes_(passes),
      width_(table.n_binned),
      least_size_(LeastSize(table, sample)),
      starts_(BinStarts(table)),
      scores_(table, table.rough, sample, callbacks, drafts.all_rows()->sums[table.weight_at]) {}

void Scanner::CollectLeaves(const Region* region, const Draft* tree) {
  if (!tree->rule) return regions_.push_back(region);
  for (int side = 0; side < 2; ++side) CollectLeaves(drafts_.Side(region, tree->rule, side), tree->sides[side]);
}

void Scanner::Begin(Region* region, const Draft* const sides[2], double rate, bool by_evenness) {
  rate_ = rate, by_evenness_ = by_evenness, n_left_ = sides[0]->n_leaves, n_leaves_ = n_left_ + sides[1]->n_leaves;
  regions_.clear(), candidates_.clear(), order_.clear(), runs_.clear(), values_.clear(), tier_ends_.clear();
  scores_.Clear(), totals_.clear();
  n_flushed_ = 0, unsplit_ = 0, unsplit_at_ = -1, has_unsplit_ = n_leaves_ > 2;
  CollectLeaves(region, sides[0]);
  if (n_leaves_ > 2) CollectLeaves(region, sides[1]);  // Two leaves would both get the same rows.
}

std::vector<Candidate>& Scanner::Scan(Region* region, const Draft* const sides[2], double rate, int column,
                                      const Rule* present, bool by_evenness) {
  Begin(region, sides, rate, by_evenness);
  const size_t all_cells = size_t(starts_.back()) * width_;
  const bool is_whole = column == kEveryColumn && all_cells * regions_.size() <= kMostCells;
  if (is_whole) passes_.Histograms(regions_, column, Room(cells_, all_cells * regions_.size()));
  for (int at = std::max(column, 0); at < (column == kEveryColumn ? table_.n_columns : column + 1); ++at) {
    const Column& own = table_.columns[at];
    if (own.log_prior == kNever) continue;
    const size_t stride = is_whole ? all_cells : (own.n_bins + 1) * width_;
    if (!is_whole) passes_.Histograms(regions_, at, Room(cells_, stride * regions_.size()));
    const Cells cells{
        &cells_[is_whole ? size_t(starts_[at]) * width_ : 0], stride, at, {0, int(own.shift), int(own.n_bins)}};
    Plan(cells, present && present->column == at ? present : nullptr);
    if (scores_.size() >= scores_.batch()) Flush();
  }
  Flush();
  return candidates_;
}

std::vector<Candidate>& Scanner::Zoom(Region* region, const Draft* tree, double rate, bool densely) {
  Begin(region, tree->sides, rate, false);
  const int at = tree->rule->column, n_regions = regions_.size();
  const Column& column = table_.columns[at];
  Cells cells{nullptr, size_t(column.n_bins + 1) * width_, at, {0, int(column.shift), int(column.n_bins)}};
  passes_.Histograms(regions_, at, Room(cells_, cells.stride * n_regions));
  cells.first = cells_.data();
  // After the first zoom, the outer two bins hold all the rows beyond the window.
  for (int cut = tree->rule->cut, outer = 0; cells.window.shift; outer = 1, densely = false) {
    const auto [low, shift, n_bins] = cells.window;
    const auto is_held = [&](int bin) {
      for (int leaf = 0; leaf < n_left_; ++leaf)
        if (Leaf(cells, leaf)[bin * width_]) return true;
      return false;
    };
    int begin = std::clamp(((cut - low) >> shift) + 1, outer, n_bins - outer), end = begin;
    for (int wanted = kNeighbours; begin > outer && (wanted || densely);) wanted -= is_held(--begin);
    for (int wanted = kNeighbours; end < n_bins - outer && (wanted || densely);) wanted -= is_held(end++);
    const int room = 4 << (table_.zoom_bits + kDenseBits * densely);
    int bits = 1;
    while (bits < shift && (end - begin) << (bits + 1) <= room) ++bits;
    const Window window{low + (begin << shift), shift - bits, (end - begin) << bits};
    const size_t n_inner = size_t(window.n_bins) * width_, stride = n_inner + 3 * width_;
    passes_.Zoom(regions_, at, window, Room(window_cells_, n_inner * n_regions));
    Room(finer_, stride * n_regions);
    for (int i = 0; i < n_regions; ++i) {
      const int64_t* coarse = cells.first + i * cells.stride;
      int64_t *below = &finer_[i * stride], *above = std::copy_n(&window_cells_[i * n_inner], n_inner, below + width_);
      for (int k = 0; k < width_; ++k) {
        int64_t before = 0, after = 0;
        for (int bin = 0; bin < begin; ++bin) before += coarse[bin * width_ + k];
        for (int bin = end; bin < n_bins; ++bin) after += coarse[bin * width_ + k];
        below[k] = before, above[k] = after, above[width_ + k] = coarse[n_bins * width_ + k];
      }
    }
    cells_.swap(finer_);
    cells = {cells_.data(), stride, at, {window.low - (1 << window.shift), window.shift, window.n_bins + 2}};
    candidates_.clear();
    Plan(cells, nullptr), Flush();
    if (candidates_.empty()) break;
    cut = RuleOf(candidates_[candidates_.size() > 1 && candidates_[1].value > candidates_[0].value])->cut;
  }
  return candidates_;
}

const Rule* Scanner::RuleOf(const Candidate& candidate) {
  const Run& run = runs_[candidate.run];
  const Column& column = table_.columns[run.column];
  int at = candidate.from;
  while (values_[run.cuts + at] != candidate.of_leaves) ++at;
  const int *held = &order_[run.order], n_left = run.first + at + 1;
  if (!column.categorical) {
    const int top = run.window.low + ((held[n_left - 1] + 1) << run.window.shift) - 1;
    return drafts_.Cut(run.column, n_left < run.n_held ? top : column.n_codes - 1, run.missing_left);
  }
  Levels levels(table_.words);
  for (int i = 0; i < n_left; ++i) Flip(levels, held[i]);
  return drafts_.Subset(run.column, levels);
}

void Scanner::Plan(const Cells& cells, const Rule* present) {
  const Column& column = table_.columns[cells.column];
  const int n_bins = cells.window.n_bins, width = width_;
  if (totals_.empty()) {
    totals_.assign(n_leaves_ * width, 0);
    for (int leaf = 0; leaf < n_leaves_; ++leaf)
      for (int k = 0; k < width; ++k) {
        const int64_t* own = Leaf(cells, leaf) + k;
        int64_t total = 0;
        for (int bin = 0; bin <= n_bins; ++bin) total += own[bin * width];
        totals_[leaf * width + k] = total;
      }
  }
  // The left subtree's leaves hold each of the node's rows once.
  const int64_t* sizes = cells.first;
  int step = width;
  if (n_left_ > 1) {
    int64_t* __restrict pooled = Room(sizes_, n_bins + 1);
    for (int bin = 0; bin <= n_bins; ++bin) pooled[bin] = cells.first[bin * width];
    for (int leaf = 1; leaf < n_left_; ++leaf) {
      const int64_t* own = Leaf(cells, leaf);
      for (int bin = 0; bin <= n_bins; ++bin) pooled[bin] += own[bin * width];
    }
    sizes = pooled, step = 1;
  }
  const int order = order_.size();
  order_.resize(order + n_bins + 1);
  int *held = &order_[order], n_held = 0;
  for (int bin = 0, end = n_bins + column.categorical; bin < end; ++bin)
    held[n_held] = bin, n_held += sizes[bin * step] != 0;
  order_.resize(order + n_held);
  const bool meets_missing = !column.categorical && sizes[n_bins * step];
  if (n_held + meets_missing < 2) return;

  if (column.categorical) {
    keys_.resize(n_bins + 1);
    if (!present || !OrderByFlipping(cells, held, n_held, *present)) OrderByMeans(cells, held, n_held);
    std::sort(held, held + n_held,
              [&](int a, int b) { return keys_[a] < keys_[b] || (keys_[a] == keys_[b] && a < b); });
  }
  const int unseen = column.categorical ? n_bins + column.has_missing - n_held : column.has_missing - meets_missing;
  for (int side = 0; side <= meets_missing; ++side)
    PlanRun(cells, order, n_held, side, column.log_prior + kLogTwo * unseen);
}

// Each level's means, projected on those of the level that stands out most.
void Scanner::OrderByMeans(const Cells& cells, const int* levels, int n) {
  const int n_means = table_.ratio.n;
  means_.assign((n + 1) * n_means, 0);
  double* whole = &means_[n * n_means];
  for (int i = 0; i < n; ++i)
    for (int k = 0; k < n_means; ++k) {
      double& own = means_[i * n_means + k];
      for (int leaf = 0; leaf < n_left_; ++leaf) own += Leaf(cells, leaf)[levels[i] * width_ + table_.ratio.at[k]];
      whole[k] += own *= table_.ratio.units[k];
    }
  for (double* own = means_.data(); own != whole; own += n_means)
    for (int k = 1; k < n_means; ++k) own[k] = own[0] > 0 ? own[k] / own[0] - whole[k] / whole[0] : 0;
  // With several classes, the first has a share too: what the others leave.
  const auto product = [&](int a, int b) {
    double total = 0, first_a = 0, first_b = 0;
    for (int k = 1; k < n_means; ++k) {
      const double own_a = means_[a * n_means + k], own_b = means_[b * n_means + k];
      total += own_a * own_b, first_a += own_a, first_b += own_b;
    }
    return total + first_a * first_b;
  };
  int outlier = 0;
  double furthest = 0;
  for (int i = 0; i < n; ++i)
    if (const double own = means_[i * n_means] * product(i, i); own > furthest) furthest = own, outlier = i;
  for (int i = 0; i < n; ++i) keys_[levels[i]] = product(i, outlier);
}

// What each row of a level gains on the right, with the other levels where the present rule puts them.
bool Scanner::OrderByFlipping(const Cells& cells, const int* levels, int n, const Rule& present) {
  Flush();
  std::vector<int64_t> sums(2 * width_);
  std::vector<double> barred;
  for (int leaf = 0; leaf < n_leaves_; ++leaf) {
    const int64_t *own = Leaf(cells, leaf), *total = &totals_[leaf * width_];
    const bool is_left = leaf < n_left_;
    std::fill_n(sums.begin(), width_, 0);
    for (int i = 0; i < n; ++i)
      for (int k = 0; k < width_ && Holds(present.subset, levels[i]) == is_left; ++k)
        sums[k] += own[levels[i] * width_ + k];
    if (sums[0] < least_size_) return scores_.Clear(), false;
    for (int i = -1; i < n; ++i) {
      const int sign = i < 0 ? 0 : Holds(present.subset, levels[i]) == is_left ? -1 : 1;
      for (int k = 0; k < width_; ++k) sums[width_ + k] = sums[k] + sign * own[levels[std::max(i, 0)] * width_ + k];
      const bool is_allowed = sums[width_] >= least_size_;
      scores_.Append(is_allowed ? &sums[width_] : total), barred.push_back(is_allowed ? 0 : kNever);
    }
  }
  scores_.Score();
  const auto value = [&](int flip) {
    double total = 0;
    for (int at = flip + 1; at < scores_.size(); at += n + 1)
      total += barred[at] + scores_.scores()[at] + rate_ * scores_.gains()[at];
    return total;
  };
  const double now = value(-1);
  for (int i = 0; i < n && now > kNever; ++i) {
    double size = 0;
    for (int leaf = 0; leaf < n_left_; ++leaf) size += Leaf(cells, leaf)[levels[i] * width_];
    keys_[levels[i]] = (Holds(present.subset, levels[i]) ? -1 : 1) * (now - value(i)) / size;
  }
  scores_.Clear();
  return now > kNever;
}

void Scanner::PlanRun(const Cells& cells, int order, int n_held, bool missing_left, double prior) {
  const Column& column = table_.columns[cells.column];
  const int *held = &order_[order], width = width_, missing = cells.window.n_bins * width;

  // Leaves on the left only grow, and those on the right only shrink, so the allowed cuts are one run.
  int first = 0, last = n_held;
  for (int leaf = 0; leaf < n_leaves_ && first < last; ++leaf) {
    const int64_t* own = Leaf(cells, leaf);
    const bool is_left = leaf < n_left_;
    int64_t size = !column.categorical && missing_left == is_left ? own[missing] : 0;
    if (is_left) {
      int at = 0;
      while (at < n_held && (size += own[held[at] * width]) < least_size_) ++at;
      first = std::max(first, at);
    } else {
      int at = n_held;
      while (at > 0 && size < least_size_) size += own[held[--at] * width];
      last = std::min(last, at);
    }
  }
  const int n = last - first;
  if (n <= 0) return;

  if (!has_unsplit_) has_unsplit_ = true, unsplit_at_ = scores_.size(), scores_.Append(totals_.data());
  const int waiting = scores_.takes_pairs() ? -1 : scores_.Append(n * n_leaves_);
  const Run run{cells.column, cells.window, order, n_held, first, n, waiting, int(values_.size()), missing_left, prior};
  runs_.push_back(run), values_.resize(run.cuts + n);
  if (!column.categorical && !column.shift && n_held < cells.window.n_bins)
    for (int at = first; at < last; ++at)
      values_[run.cuts + at - first] =
          LogCuts(column, (at + 1 < n_held ? held[at + 1] : column.n_codes + held[0]) - held[at]);
  if (waiting < 0) {
    scores_.WithPairScore(rate_, [&](auto score) { ScoreLeaves(cells, run, score); });
  } else {
    ListLeaves(cells, run);
  }
  if (column.direction) ForbidWrongOrder(cells, run);
  if (!by_evenness_) return tier_ends_.push_back(n);
  int64_t size = missing_left ? cells.first[missing] : 0;
  int at = 0;
  for (double share : kTierShares) {
    for (const int64_t limit = share * totals_[0]; at < last && size + cells.first[held[at] * width] < limit;)
      size += cells.first[held[at++] * width];
    tier_ends_.push_back(std::max(at - first, 0));
  }
  tier_ends_.push_back(n);
}

void Scanner::ListLeaves(const Cells& cells, const Run& run) {
  const int *held = &order_[run.order], width = width_, first = run.first, n = run.n;
  int64_t* __restrict moved = Room(moved_, n);
  for (int leaf = 0; leaf < int(regions_.size()); ++leaf)
    for (int sum = 0; sum < scores_.n_sums(); ++sum) {
      const int k = scores_.statistic(sum);
      const int64_t *own = Leaf(cells, leaf) + k, total = totals_[leaf * width + k];
      const double unit = scores_.unit(sum);
      int64_t running = run.missing_left ? own[cells.window.n_bins * width] : 0;
      for (int at = 0; at < first; ++at) running += own[held[at] * width];
      for (int i = 0; i < n; ++i) moved[i] = running += own[held[first + i] * width];
      double* __restrict sums = scores_.sums(sum) + run.scores + leaf * n;
      const bool is_left = leaf < n_left_, is_right = !is_left || n_leaves_ == 2;
      Vectorised([=](auto) {
        for (int i = 0; i < n * is_left; ++i) sums[i] = AsDouble(moved[i]) * unit;
        for (int i = 0; i < n * is_right; ++i) sums[n * is_left + i] = AsDouble(total - moved[i]) * unit;
      });
    }
}

template <class Score>
void Scanner::ScoreLeaves(const Cells& cells, const Run& run, const Score score) {
  const int *held = &order_[run.order] + run.first, n = run.n;
  double* __restrict values = &values_[run.cuts];
  for (int leaf = 0; leaf < int(regions_.size()); ++leaf) {
    const int64_t* own = Leaf(cells, leaf);
    const int64_t all_weight = totals_[2 * leaf], all_total = totals_[2 * leaf + 1];
    int64_t weight = 0, total = 0;
    const auto add = [&](int bin) { weight += own[2 * bin], total += own[2 * bin + 1]; };
    if (run.missing_left) add(cells.window.n_bins);
    for (int i = -run.first; i < 0; ++i) add(held[i]);
    const auto each = [&](auto value) {
      for (int i = 0; i < n; ++i) add(held[i]), values[i] += value();
    };
    const auto on_left = [&] { return score(weight, total); };
    const auto on_right = [&] { return score(all_weight - weight, all_total - total); };
    n_leaves_ == 2 ? each([&] { return on_left() + on_right(); }) : leaf < n_left_ ? each(on_left) : each(on_right);
  }
}

// The two sides, each taken as one leaf, must be in the column's order.
void Scanner::ForbidWrongOrder(const Cells& cells, const Run& run) {
  std::vector<int64_t> left(width_), whole(width_);
  const auto add = [&](int bin) {
    for (int leaf = 0; leaf < n_left_; ++leaf)
      for (int k = 0; k < width_; ++k) left[k] += Leaf(cells, leaf)[bin * width_ + k];
  };
  for (int i = 0; i < n_left_ * width_; ++i) whole[i % width_] += totals_[i];
  if (run.missing_left) add(cells.window.n_bins);
  for (int at = 0; at < std::min(run.first + run.n, run.n_held - 1); ++at) {
    add(order_[run.order + at]);
    if (at < run.first) continue;
    const double low = Prediction(table_, sample_, [&](int k) { return left[k]; });
    const double high = Prediction(table_, sample_, [&](int k) { return whole[k] - left[k]; });
    if (table_.columns[cells.column].direction * (high - low) < 0) values_[run.cuts + at - run.first] = kNever;
  }
}

void Scanner::Flush() {
  scores_.Score();
  if (unsplit_at_ >= 0) unsplit_ = Terms{scores_.scores()[unsplit_at_], scores_.gains()[unsplit_at_]}.At(rate_);
  const int* tier_end = tier_ends_.data();
  for (; n_flushed_ < runs_.size(); ++n_flushed_) {
    const Run& run = runs_[n_flushed_];
    double* __restrict values = &values_[run.cuts];
    if (run.scores >= 0)
      Vectorised([&, n = run.n, rate = rate_](auto) {
        for (int leaf = 0; leaf < n_leaves_; ++leaf) {
          const double *scores = scores_.scores() + run.scores + leaf * n,
                       *gains = scores_.gains() + run.scores + leaf * n;
          for (int i = 0; i < n; ++i) values[i] += scores[i] + rate * gains[i];
        }
      });
    for (int tier = 0, from = 0; tier < (by_evenness_ ? kTiers : 1); ++tier, from = *tier_end++) {
      if (from == *tier_end) continue;
      const double best = Largest(values + from, *tier_end - from), value = best + run.prior - unsplit_;
      if (std::isfinite(value)) candidates_.push_back({value, run.column, int(n_flushed_), from, best});
    }
  }
  tier_ends_.clear(), scores_.Clear(), unsplit_at_ = -1;
}

}  // namespace bcart::short_tree
