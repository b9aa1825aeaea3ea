// What `_search/short/search.py` calls.

#include <new>

#include "../../native/export.h"
#include "search.h"

namespace bcart::short_tree {
namespace {

enum Status { kDone, kStopped, kOutOfMemory };

template <class Work>
int Guarded(Work work) {
  try {
    return work(), kDone;
  } catch (const Stopped&) {
    return kStopped;
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
}

template <class Work>
int Within(Search* search, double seconds, Work work) {
  search->deadline().Allow(seconds);
  return Guarded(work);
}

std::vector<const Draft*> Unpack(Search* search, const int32_t* packed, int64_t n_trees) {
  std::vector<const Draft*> trees;
  while (n_trees--) trees.push_back(search->drafts().Unpack(packed));
  return trees;
}

struct Description {
  int64_t n_leaves, n_words;
  uint64_t outline;
  double weight, gain;
};

}  // namespace

BCART_EXPORT int bcart_short_open(const SearchTable* table, const Sample* sample, const Callbacks* callbacks,
                                  const Settings* settings, Search** search) {
  return Guarded([&] { *search = new Search(*table, *sample, *callbacks, *settings); });
}

BCART_EXPORT int bcart_short_close(Search* search) { return delete search, kDone; }

BCART_EXPORT int bcart_card_open(Card::Send send, Card** card) { return *card = new Card(send), kDone; }
BCART_EXPORT int bcart_card_close(Card* card) { return delete card, kDone; }
BCART_EXPORT int bcart_card_add_busy(Card* card, int change) { return card->AddBusy(change), card->has_failed.load(); }

BCART_EXPORT int bcart_short_start(Search* search, double seconds, const int32_t* from) {
  return Within(search, seconds, [&] { search->Start(from ? search->drafts().Unpack(from) : nullptr); });
}

BCART_EXPORT int bcart_short_rest(Search* search, double) { return search->Rest(), kDone; }

BCART_EXPORT int bcart_short_explore(Search* search, double seconds, int64_t jobs) {
  return Within(search, seconds, [&] { search->Explore(jobs); });
}

BCART_EXPORT int bcart_short_adopt(Search* search, double seconds, const int32_t* trees, int64_t n_trees,
                                   int64_t n_polished) {
  return Within(search, seconds, [&] { search->Adopt(Unpack(search, trees, n_trees), n_polished); });
}

BCART_EXPORT int bcart_short_keeps(Search* search, double seconds, const int32_t* trees, int64_t n_trees,
                                   int64_t* keeps) {
  return Within(search, seconds, [&] {
    const std::vector<const Draft*> all = Unpack(search, trees, n_trees);
    *keeps = search->Keeps(all[0], all);
  });
}

constexpr size_t kMostRunnersUp = 12;
enum Wanted { kModal, kEverySize, kRunnersUp, kTidied };

// At most `kMostLeaves` trees.
BCART_EXPORT int bcart_short_trees(Search* search, double seconds, int64_t wanted, const int32_t* given,
                                   int64_t n_given, Description* descriptions, int32_t* out) {
  return Within(search, seconds, [&] {
    const auto describe = [&](const Scored& found) {
      if (!found.tree) return;
      std::vector<int32_t> packed;
      search->drafts().Pack(found.tree, packed), out = std::copy(packed.begin(), packed.end(), out);
      *descriptions++ = {found.tree->n_leaves, int64_t(packed.size()), found.tree->outline, found.value,
                         found.worth.gain};
    };
    if (wanted == kModal) describe(search->Modal());
    for (int size = 1; wanted == kEverySize && size < search->best().end(); ++size) describe(search->best()[size]);
    if (wanted == kRunnersUp)
      for (const Scored& found : search->RunnersUp(kMostRunnersUp)) describe(found);
    for (const Draft* tree : Unpack(search, given, n_given)) describe({0, {}, search->Tidied(tree)});
  });
}

// Each as a tree of two leaves.
BCART_EXPORT int bcart_short_competitors(Search* search, double seconds, const int32_t* tree, int64_t most,
                                         int32_t* out) {
  return Within(search, seconds, [&] {
    std::vector<int32_t> packed;
    for (const Rule* rule : search->Competitors(search->drafts().Unpack(tree), most))
      search->drafts().Pack(search->drafts().Stump(rule), packed);
    std::copy(packed.begin(), packed.end(), out);
  });
}

BCART_EXPORT int bcart_short_route(const SearchTable* table, const int32_t* packed, uint8_t* leaves, uint32_t* gaps) {
  return Guarded([&] {
    Drafts drafts(*table);
    Route(*table, drafts.Unpack(packed), leaves, gaps);
  });
}

// Adds `weights * counts` to the cell of each row's two groups. Either `counts` or `others` may be null.
BCART_EXPORT int bcart_short_add_up(int64_t n_rows, const double* weights, const double* counts, const uint8_t* groups,
                                    const uint8_t* others, int64_t n_others, double* cells) {
  for (int64_t row = 0; row < n_rows; ++row)
    cells[groups[row] * n_others + (others ? others[row] : 0)] += counts ? weights[row] * counts[row] : weights[row];
  return kDone;
}

}  // namespace bcart::short_tree
