// The CUDA kernels for a real card.
#include <cuda_runtime.h>

#include <cstdint>

#include "../custom_call.h"
#include "../version.h"

namespace ffi = xla::ffi;

__device__ inline uint32_t* SharedMemory() {
  extern __shared__ uint32_t words[];
  return words;
}

// Reads a word that other threads may be changing.
__device__ inline uint32_t Peek(const volatile uint32_t* word) { return *word; }

template <class Operands>
void Launch(cudaStream_t stream, void (*kernel)(Operands), int blocks, int threads, int shared_words,
            const Operands& operands) {
  kernel<<<blocks, threads, shared_words * sizeof(uint32_t), stream>>>(operands);
}

static ffi::Error LastError() {
  const cudaError_t error = cudaGetLastError();
  return error ? ffi::Error::Internal(cudaGetErrorString(error)) : ffi::Error::Success();
}

// The calls only launch kernels, so XLA may record them in a CUDA graph.
#define BCART_DEFINE_CALL(symbol, function, attributes)                                                     \
  static constexpr auto k##function = [](auto... all) { return bcart::cuda::function(all...), LastError(); }; \
  extern "C" __attribute__((visibility("default"))) XLA_FFI_Error* symbol(XLA_FFI_CallFrame*);              \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(                                                                            \
      symbol, k##function,                                                                                  \
      bcart::cuda::WithLaunchShape(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>()) attributes,   \
      {ffi::Traits::kCmdBufferCompatible})

#include "call.h"
