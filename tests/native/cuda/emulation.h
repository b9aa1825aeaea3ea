// The little of CUDA that the kernels use, on the host: a block is a team of real threads.
//
// Only barriers order the threads' work. Atomics are relaxed, and two teams take the blocks in turn,
// so that ThreadSanitizer sees races between blocks as well as within one.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __syncthreads() static_cast<void>(__syncthreads_or(false))
#define __syncthreads_or(flag) emulation::AtBarrier(flag, __FILE__, __LINE__)

struct Index {
  unsigned x;
};
inline thread_local Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulation {

struct Team {
  // Returns whether any thread's flag is set.
  bool Wait(bool flag) {
    std::unique_lock lock(mutex);
    any |= flag;
    if (++arrived < blockDim.x) {
      released.wait(lock, [&, mine = round] { return round != mine; });
    } else {
      result = any, any = false, arrived = 0, ++round;
      released.notify_all();
    }
    return result;
  }

  std::vector<uint32_t> shared;
  std::mutex mutex;
  std::condition_variable released;
  unsigned arrived = 0, round = 0;
  bool any = false, result = false;
};

inline thread_local Team* team;
inline const char* removed_file = "";  // of a barrier
inline int removed_line = 0;

inline bool AtBarrier(bool flag, const char* file, int line) {
  return line == removed_line && std::strstr(file, removed_file) ? flag : team->Wait(flag);
}

}  // namespace emulation

inline int __clz(uint32_t bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }

template <class Sum, class Value>
Sum atomicAdd(Sum* sum, Value value) { return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED); }
inline void atomicOr(uint32_t* word, uint32_t bits) { __atomic_fetch_or(word, bits, __ATOMIC_RELAXED); }
inline uint32_t Peek(const uint32_t* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
inline void atomicMax(uint32_t* word, uint32_t value) {
  for (uint32_t old = Peek(word); old < value;)
    if (__atomic_compare_exchange_n(word, &old, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
}

inline uint32_t* SharedMemory() { return emulation::team->shared.data(); }

template <class Operands>
void Launch(std::nullptr_t, void (*kernel)(Operands), unsigned blocks, unsigned threads, int shared_words,
            const Operands& operands) {
  constexpr unsigned kTeams = 2;
  emulation::Team teams[kTeams];
  std::vector<std::thread> all;
  for (unsigned first = 0; first < kTeams; ++first) {
    teams[first].shared.assign(shared_words, 0xDEADBEEF);
    for (unsigned thread = 0; thread < threads; ++thread)
      all.emplace_back([&, first, thread] {
        emulation::team = teams + first, threadIdx = {thread}, blockDim = {threads}, gridDim = {blocks};
        for (blockIdx = {first}; blockIdx.x < blocks; blockIdx.x += kTeams) {
          kernel(operands);
          emulation::team->Wait(false);
        }
      });
  }
  for (std::thread& thread : all) thread.join();
}
