cmake_minimum_required(VERSION 3.25)

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these, it preprocesses each file first, keeps none that had precompiled headers, and
  # shares nothing between clones.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros
    "CCACHE_BASEDIR=${CMAKE_CURRENT_SOURCE_DIR}" "${CCACHE}")
endif()
project(inferry VERSION 0.1.0 LANGUAGES CXX)

option(INFERRY_TESTS "Build the unit tests" OFF)
option(INFERRY_WERROR "Treat compiler warnings as errors" OFF)
set(INFERRY_SANITIZE "" CACHE STRING "The value of -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${INFERRY_WERROR}>:-Werror>)
# GCC 12 sees overlapping copies in plain string concatenation, and uninitialised bytes in every
# empty optional and InlinedVector. clang-tidy's analyzer looks for real ones.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
# The stable_sort of GCC 12's library calls a deprecated function, which only Clang reports.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # GCC 14 wrongly finds one of each, in moving an empty InlinedVector and a vector.
  add_compile_options(-Wno-uninitialized -Wno-free-nonheap-object)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # With precompiled headers, GCC 12 sees a copy of 2^63 bytes in assigning "1" to a string.
  add_compile_options(-Wno-stringop-overflow)
endif()
add_compile_definitions(_FILE_OFFSET_BITS=64 INFERRY_VERSION="${PROJECT_VERSION}")
add_link_options(LINKER:--as-needed)
if(INFERRY_SANITIZE)
  add_compile_options(-fsanitize=${INFERRY_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  # With this macro, protobuf's maps have another layout than in the installed library.
  add_compile_options(-U__SANITIZE_THREAD__)
  add_link_options(-fsanitize=${INFERRY_SANITIZE})
endif()

# Generated code mirrors the tree, and is not ours to warn about.
set(GENERATED_DIR "${PROJECT_BINARY_DIR}/generated")
include_directories("${PROJECT_SOURCE_DIR}")
include_directories(SYSTEM "${GENERATED_DIR}")

include(GNUInstallDirs)
find_package(absl REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Parsing these takes half of a small file's time. It pays from about ten files, and leaves 100 MB
# a target. Clang goes without, so that a build of the fuzzers shows a missing #include.
function(precompile_headers target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <bitset> <chrono> <cmath> <filesystem> <functional> <map> <memory> <optional>
      <string> <vector> <absl/container/inlined_vector.h> <absl/status/statusor.h>
      <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/types/span.h> ${ARGN})
  endif()
endfunction()

add_subdirectory(protos)
add_subdirectory(engine)
add_subdirectory(scheduler)
add_subdirectory(server)
add_subdirectory(clients)
add_subdirectory(deploy)
if(INFERRY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
