// Integer sums that a block gathers in shared memory, before it adds them to those in global memory.
#pragma once

#include <cstdint>

namespace bcart::cuda {

constexpr int kMostThreads = 256;
constexpr int kCellsPerThread = 4;
constexpr int kMostCopies = 8;

__device__ inline void AddAtomically(int64_t& sum, uint64_t value) {
  if (value) atomicAdd(reinterpret_cast<unsigned long long*>(&sum), value);
}

// A cell is two halves, since only 32-bit additions are native in shared memory, and has copies, so
// that a warp's lanes seldom collide. Cells past the `capacity` go straight to their `target`.
template <class Target>
class BlockSums {
 public:
  __device__ BlockSums(uint32_t* memory, int capacity, int n_cells, Target target)
      : low_(memory), high_(memory + capacity), target_(target), n_held_(n_cells < capacity ? n_cells : capacity) {
    while (copies_ * n_held_ > capacity) copies_ /= 2;
    for (int index = threadIdx.x; index < copies_ * n_held_; index += blockDim.x) low_[index] = high_[index] = 0;
  }

  __device__ void Add(int cell, uint64_t value) const {
    if (cell >= n_held_) return AddAtomically(*target_(cell), value);
    const int index = cell * copies_ + (threadIdx.x & (copies_ - 1));
    const uint32_t low = value, carry = low && atomicAdd(low_ + index, low) > ~low;
    if (const uint32_t high = (value >> 32) + carry) atomicAdd(high_ + index, high);
  }

  __device__ void Flush() const {
    for (int cell = threadIdx.x; cell < n_held_; cell += blockDim.x) {
      uint64_t total = 0;
      for (int index = cell * copies_; index < (cell + 1) * copies_; ++index)
        total += uint64_t{high_[index]} << 32 | low_[index];
      AddAtomically(*target_(cell), total);
    }
  }

 private:
  uint32_t *low_, *high_;
  Target target_;
  int n_held_, copies_ = kMostCopies;
};

template <class Target>
__device__ BlockSums<Target> MakeBlockSums(uint32_t* memory, int capacity, int n_cells, Target target) {
  return {memory, capacity, n_cells, target};
}

}  // namespace bcart::cuda
