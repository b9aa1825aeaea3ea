// The independence move's trees, in one launch. Each thread grows some, one after another.
#pragma once

#include "../../sampler/tree_proposal.h"

namespace bcart::cuda {

constexpr int kWalkBytes = 8704;  // as in _sampler/tree_proposal/compiled.py
static_assert(sizeof(growing::Walk) <= kWalkBytes && kWalkBytes % alignof(growing::Walk) == 0);

struct GrowthOperands {
  growing::Growth growth;
  char* walks;  // On the stack, the driver would keep this room for every thread that the card can hold.
};

__global__ void GrowTrees(GrowthOperands all) {
  const growing::Growth& growth = all.growth;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  auto& walk = *reinterpret_cast<growing::Walk*>(all.walks + int64_t{thread} * kWalkBytes);
  for (int tree = thread; tree < growth.n_trees; tree += gridDim.x * blockDim.x)
    for (walk.Start(growth, tree); !walk.IsOver();) {
      walk.HashRows(), walk.ChooseEntry(), walk.Choose(growth.space), walk.FindChances();
      walk.MoveOn([&](int column) { return std::exp(growth.space.log_prior[column]); });
    }
}

}  // namespace bcart::cuda
