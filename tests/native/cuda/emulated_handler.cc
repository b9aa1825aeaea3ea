// The CUDA kernels as custom calls for the CPU.
#include "emulation.h"

#define BCART_DEFINE_CALL(symbol, function, attributes)                      \
  static constexpr auto k##function = [](auto... all) {                      \
    return bcart::cuda::function(nullptr, all...), xla::ffi::Error::Success(); \
  };                                                                         \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(symbol, k##function, bcart::cuda::WithLaunchShape(xla::ffi::Ffi::Bind()) attributes)

#include "../../../cpp/native/cuda/call.h"
