// A custom call's arrays, which its reader takes one after another, as Python lists them.
#pragma once

#include <cstdint>
#include <vector>

namespace bcart {

struct Array {
  void* data;
  int64_t size, last_axis;

  template <class T>
  operator T*() const { return static_cast<T*>(data); }
};

struct Arrays {
  std::vector<Array> all;
  int taken = 0;

  const Array& Next() { return all[taken++]; }
  const Array& Peek(int ahead = 0) const { return all[taken + ahead]; }
};

}  // namespace bcart
