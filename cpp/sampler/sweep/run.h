#pragma once

#include "../../native/row_pass.h"
#include "metropolis.h"

namespace bcart {

// On a CPU. Each chain makes all its steps at once, while its tree is in the cache.
void RunSweep(Sweep sweep, RowPass& rows, int instruction_set);

}  // namespace bcart
