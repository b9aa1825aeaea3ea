cmake_minimum_required(VERSION 3.18)
project(bcart_kernel LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import jaxlib, pathlib; print(pathlib.Path(jaxlib.__file__).parent / 'include')"
  OUTPUT_VARIABLE XLA_INCLUDE OUTPUT_STRIP_TRAILING_WHITESPACE)
set(VERSION_DEFINITION "BCART_VERSION=\"${SKBUILD_PROJECT_VERSION}\"")

# Loaded through ctypes, so it depends on neither Python's version nor its headers.
file(GLOB SOURCES CONFIGURE_DEPENDS cpp/*.cc)
add_library(_kernel MODULE ${SOURCES})
target_include_directories(_kernel SYSTEM PRIVATE "${XLA_INCLUDE}")
target_compile_definitions(_kernel PRIVATE "${VERSION_DEFINITION}")
set_target_properties(_kernel PROPERTIES
  PREFIX "" SUFFIX ".so" CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_VISIBILITY_PRESET hidden)
install(TARGETS _kernel LIBRARY DESTINATION bcart_jax)
