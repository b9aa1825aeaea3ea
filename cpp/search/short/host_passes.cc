#include "host_passes.h"

#include <cmath>
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace bcart::short_tree {
namespace {

constexpr int64_t kRowsToRemember = 1024;  // With fewer, looking for a like set costs more than it saves.
constexpr int64_t kRowsForMore = 8192, kRowsPastCache = 4'000'000;
constexpr int kRowsToNote = 48;
constexpr int kSums = -2;  // a kind of recent entry, beside a column and every column

int64_t CacheBytes(const SearchTable& table) { return std::max<int64_t>(96 << 20, 8 * table.n_rows); }

size_t Capacity(const SearchTable& table, int64_t n_cells, int64_t most) {
  return table.n_rows < kRowsToRemember ? 0 : std::min(most, CacheBytes(table) / (table.n_rows / 8 + 8 * n_cells));
}

// Calls `use(rows, n, sign)` on the rows that must be added to an entry's, and taken away, to give these.
template <class Ops, class Use>
void EachChange(Ops ops, const RowSet& rows, const RecentSums::Entry* from, Use use) {
  const uint64_t *own = rows.data(), *old = from ? from->rows.data() : own;
  for (int sign = 1; sign >= (from ? -1 : 1); sign -= 2) {
    const uint64_t *in = sign > 0 ? own : old, *out = sign > 0 ? old : own, counts = from ? ~uint64_t{0} : 0;
    EachBlock(
        ops, rows.size(), [=](int64_t word) { return in[word] & ~(out[word] & counts); },
        [&](const uint32_t* block, int n) { return use(block, n, sign), true; });
  }
}

}  // namespace

HostPasses::HostPasses(const SearchTable& table, const Sample& sample, const Deadline& deadline)
    : table_(table),
      sample_(sample),
      deadline_(deadline),
      n_words_((table.n_rows + 63) / 64),
      starts_(BinStarts(table)),
      held_(n_words_),
      recent_sums_(Capacity(table, table.n_statistics, table.n_rows > kRowsPastCache ? 24 : 64)),
      recent_histograms_(Capacity(table, starts_.back() * table.n_binned, table.n_rows < kRowsForMore ? 64 : 256)),
      weighed_(kBlockRoom * table.n_binned),
      cells_by_byte_(table.n_bytes) {
  Vectorised([&](auto) { MarkRows(sample.counts, table.n_rows, held_.data(), [](int32_t n) { return n > 0; }); });
}

void HostPasses::Forget() {
  recent_sums_.Clear(), recent_histograms_.Clear();
  masks_.clear(), n_masks_ = 0, mask_at_ = {};
#ifdef __GLIBC__
  if (table_.n_rows > kRowsPastCache) malloc_trim(0);  // Each thread would keep what it has freed.
#endif
}

// The result holds until the next call.
const RowSet& HostPasses::LeftOf(const Rule& rule) {
  if (const auto* found = mask_at_.Find(rule.key)) return **found;
  if (n_masks_ > std::max<size_t>(kMostLeaves, CacheBytes(table_) / 4 / (8 * n_words_))) n_masks_ = 0, mask_at_ = {};
  if (n_masks_ == masks_.size()) masks_.emplace_back(n_words_);
  RowSet& mask = masks_[n_masks_++];
  Vectorised([&](auto) {
    WithTest(table_.columns[rule.column], rule,
             [&](const auto* codes, auto goes_left) { MarkRows(codes, table_.n_rows, mask.data(), goes_left); });
  });
  return *mask_at_.Put(rule.key, &mask);
}

void HostPasses::Select(const Region* region, RowSet& rows) {
  deadline_.Check();
  rows.resize(n_words_);
  if (!region->parent) rows = held_;
  for (const uint64_t* from = held_.data(); region->parent; region = region->parent, from = rows.data()) {
    const uint64_t *left = LeftOf(*region->rule).data(), flip = -uint64_t(region->side);
    Vectorised([own = rows.data(), from, left, flip, n = n_words_](auto) {
      for (int64_t word = 0; word < n; ++word) own[word] = from[word] & (left[word] ^ flip);
    });
  }
}

void HostPasses::Sum(RowSet& rows, int64_t* sums) {
  const int width = table_.n_statistics;
  Vectorised([&](auto ops) {
    const RecentSums::Entry* near = recent_sums_.Nearest(rows, kSums, kSums);
    for (int k = 0; k < width; ++k) sums[k] = near ? near->cells[k] : 0;
    EachChange(ops, rows, near, [&](const uint32_t* block, int n, int sign) {
      const int32_t* counts = sample_.counts;
      for (int k = 0; k < width; k += 2) {
        const int64_t* statistics = table_.statistics + k;
        int64_t first = 0, second = 0;
        for (int i = 0; i < n; ++i) {
          const int64_t count = InRegister(counts[block[i]]), *own = statistics + size_t{block[i]} * width;
          first += own[0] * count, second += own[1] * count;
        }
        sums[k] += sign * first, sums[k + 1] += sign * second;
      }
    });
  });
  recent_sums_.Keep(rows, 0, kSums, sums, width);
}

std::vector<int64_t> HostPasses::Totals() {
  std::vector<int64_t> sums(table_.n_statistics);
  Sum(rows_ = held_, sums.data());
  return sums;
}

void HostPasses::Divide(std::vector<Division>& divisions) {
  const int width = table_.n_statistics;
  for (Division& division : divisions) {
    Select(division.region, rows_);
    division.notes = Note(rows_, *division.rule, false, seen_);
    const uint64_t *left = LeftOf(*division.rule).data(), *rows = rows_.data();
    int smaller;
    side_.resize(n_words_);
    Vectorised([&, own = side_.data(), n = n_words_](auto) {
      int excess = 0;
      for (int64_t word = 0; word < std::min<int64_t>(n, RecentSums::kSketchWords); ++word)
        excess += 2 * __builtin_popcountll(rows[word] & left[word]) - __builtin_popcountll(rows[word]);
      const uint64_t flip = -uint64_t(smaller = excess > 0);
      for (int64_t word = 0; word < n; ++word) own[word] = rows[word] & (left[word] ^ flip);
    });
    std::vector<int64_t>&own = division.sides[smaller]->sums, &other = division.sides[!smaller]->sums;
    own.resize(width), other.resize(width);
    Sum(side_, own.data());
    for (int k = 0; k < width; ++k) other[k] = division.region->sums[k] - own[k];
  }
}

// Most rules soon meet values so close to the cut, or so many levels, that no other row could change their prior.
Notes HostPasses::Note(const RowSet& rows, const Rule& rule, bool exactly, Levels& seen) {
  const Column& column = table_.columns[rule.column];
  const int missing = column.n_codes, cut = rule.cut;
  const double least_gap = exactly ? 1 : std::max(1.0, 0.999 * std::exp(-column.log_density));
  Notes notes{{missing, missing}, {-1, -1}, 0};
  seen.assign(table_.words, 0);
  const auto note_levels = [&](const auto* codes, const uint32_t* block, int n) {
    for (int i = 0; i < n && notes.n_seen < missing + column.has_missing; ++i)
      if (!Holds(seen, codes[block[i]])) Flip(seen, codes[block[i]]), ++notes.n_seen;
    return notes.n_seen < missing + column.has_missing;
  };
  const auto note_values = [&](const auto* codes, const uint32_t* block, int n) {
    int own[kBlockRoom], least = notes.low[0], below = notes.high[0], above = notes.low[1], most = notes.high[1],
                         gaps = 0;
    for (int i = 0; i < n; ++i) own[i] = codes[block[i]];
    for (int i = 0; i < n; ++i) {
      const int code = own[i], left = -(code <= cut), absent = -(code == missing);
      least = std::min(least, (code & left) | (missing & ~left)), below = std::max(below, code | ~left);
      above = std::min(above, (code & ~left) | (missing & left)), most = std::max(most, code | left | absent);
      gaps |= absent;
    }
    notes = {{least, above}, {below, most}, notes.n_seen || gaps};
    return below < 0 || most < 0 || above - below > least_gap || notes.n_seen < column.has_missing;
  };
  Vectorised([&](auto ops) {
    column.WithCodes([&](const auto* codes) {
      EachBlock<kRowsToNote>(
          ops, n_words_, [words = rows.data()](int64_t word) { return words[word]; },
          [&](const uint32_t* block, int n) {
            return column.categorical ? note_levels(codes, block, n) : note_values(codes, block, n);
          });
    });
  });
  return notes;
}

Notes HostPasses::NotesOf(const Region* region, const Rule& rule, Levels& seen) {
  Select(region, rows_);
  return Note(rows_, rule, true, seen);
}

void HostPasses::Histogram(const Region* region, int column, int64_t* cells) {
  const bool is_whole = column == kEveryColumn;
  const int first = is_whole ? 0 : column, last = is_whole ? table_.n_columns : column + 1, width = table_.n_binned;
  const size_t n_cells = size_t(starts_[last] - starts_[first]) * width;
  const auto cells_of = [&](int at) { return cells + size_t(starts_[at] - starts_[first]) * width; };
  const auto copy = [&](const RecentSums::Entry& from) {
    std::copy_n(&from.cells[from.kind == column ? 0 : size_t(starts_[first]) * width], n_cells, cells);
  };
  if (const RecentSums::Entry* same = recent_histograms_.Find(region->key, column, kEveryColumn)) return copy(*same);
  Select(region, rows_);
  for (int at = first; at < last && is_whole; ++at)
    if (table_.columns[at].byte >= 0) cells_by_byte_[table_.columns[at].byte] = cells_of(at);

  const auto add = [&](auto pairs, const uint32_t* block, int n) {
    const int64_t *weighed = weighed_.data(), n_bytes = table_.n_bytes;
    int byte = 0;
    const auto add_bytes = [&](auto count) {
      for (; is_whole && byte + count <= n_bytes; byte += count)
        AddToColumns<count>(weighed, pairs, block, n, table_.bins + byte, n_bytes, &cells_by_byte_[byte]);
    };
    add_bytes(std::integral_constant<int, 8>{}), add_bytes(std::integral_constant<int, 4>{});
    add_bytes(std::integral_constant<int, 2>{}), add_bytes(std::integral_constant<int, 1>{});
    for (int at = first; at < last; ++at) {
      const Column& own = table_.columns[at];
      if (own.byte < 0 && own.log_prior > kNever) {  // It has too many levels for a byte.
        own.WithCodes([&](const auto* codes) {
          AddToBins(weighed, pairs, block, n, cells_of(at), [codes](uint32_t row) { return codes[row]; });
        });
      } else if (!is_whole) {
        AddToBins(weighed, pairs, block, n, cells,
                  [bins = table_.bins + own.byte, n_bytes](uint32_t row) { return bins[row * n_bytes]; });
      }
    }
  };
  Vectorised([&](auto ops) {
    const RecentSums::Entry* near = recent_histograms_.Nearest(rows_, column, kEveryColumn);
    if (near) {
      copy(*near);
    } else {
      std::fill_n(cells, n_cells, 0);
    }
    EachChange(ops, rows_, near, [&](const uint32_t* block, int n, int sign) {
      WithPairs(width, [&](auto pairs) {
        Weigh(table_, pairs, sample_.counts, sign, block, n, weighed_.data());
        add(pairs, block, n);
      });
    });
  });
  recent_histograms_.Keep(rows_, region->key, column, cells, n_cells);
}

void HostPasses::Histograms(const Regions& regions, int column, int64_t* cells) {
  const size_t n_bins = column == kEveryColumn ? starts_.back() : table_.columns[column].n_bins + 1;
  for (const Region* region : regions) {
    Histogram(region, column, cells);
    cells += n_bins * table_.n_binned;
  }
}

void HostPasses::Zoom(const Regions& regions, int at, Window window, int64_t* cells) {
  const Column& column = table_.columns[at];
  const size_t n_cells = size_t(window.n_bins) * table_.n_binned;
  const int64_t span = std::min(int64_t{window.n_bins} << window.shift, column.n_codes - window.low);
  std::fill_n(cells, n_cells * regions.size(), 0);
  side_.resize(n_words_);
  column.WithCodes([&](const auto* codes) {
    using Code = std::decay_t<decltype(*codes)>;
    Vectorised([&, low = Code(window.low), size = Code(span)](auto) {
      MarkRows(codes, table_.n_rows, side_.data(), [=](Code code) { return Code(code - low) < size; });
    });
    for (const Region* region : regions) {
      Select(region, rows_);
      const auto add = [&](const uint32_t* block, int n) {
        WithPairs(table_.n_binned, [&](auto pairs) {
          Weigh(table_, pairs, sample_.counts, 1, block, n, weighed_.data());
          AddToBins(weighed_.data(), pairs, block, n, cells,
                    [=](uint32_t row) { return (codes[row] - window.low) >> window.shift; });
        });
        return true;
      };
      const auto word_at = [rows = rows_.data(), inside = side_.data()](int64_t word) {
        return rows[word] & inside[word];
      };
      Vectorised([&](auto ops) { EachBlock(ops, n_words_, word_at, add); });
      cells += n_cells;
    }
  });
}

const ClusterSums& HostPasses::ByCluster(const Region* region, const Rule& rule) {
  auto& [met, cells] = by_cluster_;
  const int n_contrasts = table_.contrasts.n / 5, width = 2 * n_contrasts;
  cells.resize(table_.n_clusters * 2 * width), is_met_.resize(table_.n_clusters);
  for (int32_t cluster : met) std::fill_n(&cells[size_t(cluster) * 2 * width], 2 * width, 0), is_met_[cluster] = 0;
  met.clear();
  Select(region, rows_);
  const uint64_t* left = LeftOf(rule).data();
  const auto add = [&](const uint32_t* block, int n) {
    ClusterSums& own = by_cluster_;
    for (int i = 0; i < n; ++i) {
      const int32_t cluster = table_.clusters[block[i]];
      if (!is_met_[cluster]) is_met_[cluster] = 1, own.met.push_back(cluster);
    }
    for (int contrast = 0; contrast < n_contrasts; ++contrast) {
      const int64_t *amounts = table_.statistics + table_.contrasts.at[5 * contrast],
                    *bases = table_.statistics + table_.contrasts.at[5 * contrast + 1], stride = table_.n_statistics;
      const int32_t *clusters = table_.clusters, *counts = sample_.counts;
      int64_t* first = own.cells.data() + 2 * contrast;
      for (int i = 0; i < n; ++i) {
        const int64_t row = block[i], side = ~left[row / 64] >> row % 64 & 1;
        int64_t* cell = first + (2 * clusters[row] + side) * width;
        cell[0] += amounts[row * stride] * counts[row], cell[1] += bases[row * stride] * counts[row];
      }
    }
    return true;
  };
  Vectorised(
      [&](auto ops) { EachBlock(ops, n_words_, [rows = rows_.data()](int64_t word) { return rows[word]; }, add); });
  return by_cluster_;
}

namespace {

// In preorder, the rows at a node are those whose leaf so far is its first.
void RouteBlock(const SearchTable& table, const Draft* tree, uint8_t first, int64_t start, int n, uint8_t* leaves,
                uint32_t* gaps) {
  if (!tree->rule) return;
  const Column& column = table.columns[tree->rule->column];
  if (gaps && !column.categorical)
    Vectorised([&](auto) {
      column.WithCodes([=, end = tree->rule->cut + 1](const auto* codes) {
        using Code = std::decay_t<decltype(*codes)>;
        Code below = gaps[0], above = gaps[1];
        for (int i = 0; i < n; ++i) {
          const Code code = codes[start + i], here = -Code(leaves[i] == first), left = -Code(code < Code(end));
          below = std::max<Code>(below, (code + 1) & here & left), above = std::min<Code>(above, code | ~here | left);
        }
        gaps[0] = below, gaps[1] = above;
      });
    });
  const uint8_t n_left = tree->sides[0]->n_leaves;
  Vectorised([&](auto) {
    WithTest(column, *tree->rule, [=](const auto* __restrict codes, auto goes_left) {
      uint8_t* __restrict own = leaves;
      for (int i = 0; i < n; ++i) own[i] += n_left & -uint8_t((own[i] == first) & !goes_left(codes[start + i]));
    });
  });
  RouteBlock(table, tree->sides[0], first, start, n, leaves, gaps ? gaps + 2 : gaps);
  RouteBlock(table, tree->sides[1], first + n_left, start, n, leaves, gaps ? gaps + 2 * n_left : gaps);
}

}  // namespace

void Route(const SearchTable& table, const Draft* tree, uint8_t* leaves, uint32_t* gaps) {
  constexpr int64_t kAtOnce = 8192;
  std::fill_n(leaves, table.n_rows, 0);
  for (int64_t start = 0; start < table.n_rows; start += kAtOnce)
    RouteBlock(table, tree, 0, start, std::min(kAtOnce, table.n_rows - start), leaves + start, gaps);
}

}  // namespace bcart::short_tree
