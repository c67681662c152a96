find_package(GTest REQUIRED)
include(GoogleTest)

# Only this file's command names the clone's path, so that ccache can share the others.
add_library(test_paths STATIC support/paths.cc)
target_compile_definitions(test_paths PRIVATE INFERRY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

function(add_unit_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE GTest::gmock_main test_paths)
  precompile_headers(${name} <random> <gmock/gmock.h>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
endfunction()

add_library(test_graphs STATIC support/graphs.cc)
target_compile_options(test_graphs PRIVATE -O1)
target_link_libraries(test_graphs PUBLIC inferry_engine GTest::gmock PRIVATE test_paths)

add_unit_tests(engine-tests engine/*.cc)
target_link_libraries(engine-tests PRIVATE test_graphs ${CMAKE_DL_LIBS})

# For tests/codegen/spills.py.
add_executable(neon-program codegen/neon_program.cc)
target_compile_options(neon-program PRIVATE -O1)
target_link_libraries(neon-program PRIVATE test_graphs)

# For tests/codegen/gpu_spills.py.
add_executable(gpu-programs codegen/gpu_programs.cc)
target_link_libraries(gpu-programs PRIVATE inferry_engine GTest::gmock)

add_executable(fake-worker scheduler/fake_worker.cc)
target_link_libraries(fake-worker PRIVATE inferry_ipc)

add_library(simulation STATIC scheduler/simulation.cc)
target_link_libraries(simulation PUBLIC inferry_dispatch)

add_executable(dispatch-bench bench/dispatch.cc)
target_link_libraries(dispatch-bench PRIVATE simulation)

add_executable(load-client bench/load_client.cc)
target_link_libraries(load-client PRIVATE
  inferry_core inferry_inference_proto absl::str_format absl::synchronization PkgConfig::GRPC)

# With neither a driver nor gRPC, so that ThreadSanitizer can run them.
add_unit_tests(serving-tests scheduler/*_test.cc server/*_test.cc)
add_dependencies(serving-tests fake-worker)
target_link_libraries(serving-tests PRIVATE inferry_service simulation)

# The driver of tests/e2e/engine/test_fallbacks.py.
add_library(test-icd MODULE icd/allocations.cc icd/builds.cc icd/driver.cc icd/queries.cc
  icd/queues.cc icd/settings.cc)
set_target_properties(test-icd PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_compile_options(test-icd PRIVATE -O1)
target_compile_definitions(test-icd PRIVATE CL_TARGET_OPENCL_VERSION=300)
target_link_libraries(test-icd PRIVATE ${CMAKE_DL_LIBS})

# tests/e2e/clients/test_cpp_client.py builds it again, against the installed library.
add_executable(client-call clients/call.cc)
target_link_libraries(client-call PRIVATE inferry_client)

add_subdirectory(fuzz)
