// The random words of _tree/streams.py, each made only when it is asked for.
#pragma once

#include "../../tree/tree.h"

namespace bcart {

BCART_ALSO_ON_GPU inline uint64_t Mix(uint64_t state) {
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
  state = (state ^ state >> 27) * 0x94D049BB133111EB;
  return state ^ state >> 31;
}

BCART_ALSO_ON_GPU inline uint64_t Fold(uint64_t key, uint64_t counter) {
  return Mix(key + (counter + 1) * 0x9E3779B97F4A7C15);
}

BCART_ALSO_ON_GPU inline uint32_t Scramble(uint32_t word) {
  word = (word ^ word >> 16) * 0x85EBCA6B;
  word = (word ^ word >> 13) * 0xC2B2AE35;
  return word ^ word >> 16;
}

BCART_ALSO_ON_GPU inline int UniformIndex(uint32_t word, int size) { return uint64_t{word} * size >> 32; }

enum Purpose { kDirection, kNode, kSide, kColumn, kRule, kAccept, kComponent, kCoins };

struct Randoms {
  uint64_t key;

  BCART_ALSO_ON_GPU uint32_t Word(int purpose) const { return Fold(key, purpose) >> 32; }
  BCART_ALSO_ON_GPU int Coin(Purpose purpose) const { return Word(purpose) >> 31; }
  BCART_ALSO_ON_GPU int Index(Purpose purpose, int size) const { return UniformIndex(Word(purpose), size); }
  BCART_ALSO_ON_GPU double Uniform(Purpose purpose) const { return (Word(purpose) + 0.5) * 0x1p-32; }
};

}  // namespace bcart
