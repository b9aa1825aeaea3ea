// The row pass for a batch of chains, in the form and with the instructions that suit the table.
#pragma once

#include <memory>

#include "arrays.h"
#include "../tree/tree.h"

namespace bcart {

// Each chain's rows in the order of its leaves, and where each leaf starts. Bitsets need neither.
struct Groupings {
  uint32_t* order;
  int32_t* starts;
};

class RowPass {
 public:
  virtual ~RowPass() = default;

  // Writes the sums of the leaves under `node` and returns those leaves, or none if one is too light.
  // The bits of `known` flag the leaves whose sums are written already.
  virtual Span Sum(int64_t chain, const Tree& tree, uint32_t node, const Sums& old, int old_leaves,
                   const Sums& sums, uint32_t known = 0) = 0;
  // For an allowed tree, finds the rows of the leaves under `node` without summing them.
  virtual Span Divide(int64_t, const Tree&, uint32_t, int) { return kNoLeaves; }
  // Makes the tree that was last summed or divided the chain's own.
  virtual void Commit(int64_t, const Tree&, Span, int) {}

  PackedRows table;
  Groupings groupings{};
};

// Takes `table_operands` of _native/calls.py.
std::unique_ptr<RowPass> MakeRowPass(Arrays& in, bool is_grouped, int instruction_set);

}  // namespace bcart
