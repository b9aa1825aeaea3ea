cmake_minimum_required(VERSION 3.18)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)  # Zig's linker cannot list them.
project(bcart_kernel LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import jaxlib, pathlib; print(pathlib.Path(jaxlib.__file__).parent / 'include')"
  OUTPUT_VARIABLE XLA_INCLUDE OUTPUT_STRIP_TRAILING_WHITESPACE)
set(VERSION_DEFINITION "BCART_VERSION=\"${SKBUILD_PROJECT_VERSION}\"")

# Loaded through ctypes, so it depends on neither Python's version nor its headers.
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS cpp/*.cc)
add_library(_kernel MODULE ${SOURCES})
target_include_directories(_kernel SYSTEM PRIVATE "${XLA_INCLUDE}")
target_compile_definitions(_kernel PRIVATE "${VERSION_DEFINITION}")
set_target_properties(_kernel PROPERTIES
  PREFIX "" SUFFIX ".so" CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_VISIBILITY_PRESET hidden)
# With no fused multiplications, every processor finds the same short tree.
file(GLOB SEARCH_SOURCES cpp/search/short/*.cc)
set_source_files_properties(${SEARCH_SOURCES} PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math")
install(TARGETS _kernel LIBRARY DESTINATION bcart_jax)

# A plain command, so that an nvcc that fails costs only the CUDA kernel. Cards newer than these
# compile the embedded PTX when they load it. `-Ccmake.define.NVCC=OFF` has pip skip it.
find_program(NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
if(NVCC)
  set(CUDA_KERNEL "${CMAKE_CURRENT_BINARY_DIR}/_cuda_kernel.so")
  set(CUDA_LOG "${CMAKE_CURRENT_BINARY_DIR}/_cuda_kernel.log")
  add_custom_target(_cuda_kernel ALL VERBATIM
    COMMAND "${NVCC}" -O3 -std=c++17 -shared -Xcompiler=-fPIC,-fvisibility=hidden -Xptxas=-v
            "-gencode=arch=compute_75,code=[sm_75,sm_80,sm_90,compute_75]" "-D${VERSION_DEFINITION}"
            -isystem "${XLA_INCLUDE}" "${PROJECT_SOURCE_DIR}/cpp/native/cuda/handler.cu" -o "${CUDA_KERNEL}"
            > "${CUDA_LOG}" 2>&1
            || "${CMAKE_COMMAND}" -E echo "The CUDA kernel did not build, so a GPU will run XLA.")
  install(PROGRAMS "${CUDA_KERNEL}" DESTINATION bcart_jax OPTIONAL)
  install(FILES "${CUDA_LOG}" DESTINATION bcart_jax)
endif()
