// Most proposals fail or pass by a wide margin, which cheap bounds on their logarithms can show.
#pragma once

#include <cmath>

#include "../../model/families.h"

namespace bcart {

struct ExactLogs {
  BCART_ALSO_ON_GPU double Lower(double x) const { return std::log(x); }
  BCART_ALSO_ON_GPU double Upper(double x) const { return std::log(x); }
  BCART_ALSO_ON_GPU double LowerNearOne(double x) const { return std::log(x); }
};

// A double's bits, read as an integer, follow the chords of its logarithm between powers of two.
// Those lie at most 0.06 below the curve. The margins cover rounding.
struct LogBounds {
  BCART_ALSO_ON_GPU double Lower(double x) const {
    return BitsAs<int64_t>(x) * (0x1p-52 * kLogTwo) - (1023 * kLogTwo + 0.001);
  }
  BCART_ALSO_ON_GPU double Upper(double x) const { return Lower(x) + 0.062; }
  BCART_ALSO_ON_GPU double LowerNearOne(double x) const { return 1 - 1 / x; }
};

// Each errs the other way.
struct OppositeBounds {
  BCART_ALSO_ON_GPU double Lower(double x) const { return LogBounds{}.Upper(x); }
  BCART_ALSO_ON_GPU double Upper(double x) const { return LogBounds{}.Lower(x); }
  BCART_ALSO_ON_GPU double LowerNearOne(double x) const { return x - 1; }
};

}  // namespace bcart
