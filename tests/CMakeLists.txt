find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(fake-worker scheduler/fake_worker.cc)
target_link_libraries(fake-worker PRIVATE inferry_ipc)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cc harness.cc support/*.cc)
add_executable(unit-tests ${test_sources})
add_dependencies(unit-tests fake-worker)
target_compile_options(unit-tests PRIVATE -O1)
target_compile_definitions(unit-tests PRIVATE
  INFERRY_SOURCE_DIR="${PROJECT_SOURCE_DIR}" INFERRY_TEST_CACHE="${PROJECT_BINARY_DIR}/test-cache")
target_link_libraries(unit-tests PRIVATE
  inferry_engine inferry_service GTest::gmock_main ${CMAKE_DL_LIBS})
gtest_discover_tests(unit-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 900)
