// Each library says which version of the package built it. One that is built by hand does not.
#pragma once

#include "export.h"

#ifndef BCART_VERSION
#define BCART_VERSION ""
#endif

BCART_EXPORT const char* bcart_version() { return BCART_VERSION; }
