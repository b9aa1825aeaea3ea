// The log gamma function of a positive number, by Stirling's series. The C library's is slower, and
// is not safe in threads.
#pragma once

#include <cmath>

#include "../tree/tree.h"

namespace bcart {

constexpr double kLogRootTwoPi = 0.9189385332046727;

BCART_ALSO_ON_GPU inline double LogGamma(double x) {
  double rising = 1;
  for (; x < 12; ++x) rising *= x;
  const double inverse = 1 / (x * x);
  const double series = (1. / 12 - inverse * (1. / 360 - inverse * (1. / 1260 - inverse / 1680))) / x;
  return (x - 0.5) * std::log(x) - x + kLogRootTwoPi + series - (rising != 1 ? std::log(rising) : 0);
}

}  // namespace bcart
