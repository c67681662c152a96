# Every build compiles all of it, so that the linters see it. Only the `fuzz` preset has libFuzzer.
add_library(fuzz_targets STATIC
  files.cc models.cc requests.cc targets.cc text.cc worker_replies.cc)
target_compile_options(fuzz_targets PRIVATE -O1)
set_source_files_properties(models.cc PROPERTIES COMPILE_DEFINITIONS "ONNX_ML=1;ONNX_NAMESPACE=onnx")
target_link_libraries(fuzz_targets PUBLIC
  inferry_array_files inferry_graph inferry_http_bodies inferry_metadata inferry_service)

add_executable(fuzz-replay replay.cc)
target_link_libraries(fuzz-replay PRIVATE fuzz_targets)

add_library(fuzz_entry_points OBJECT mutators.cc libfuzzer.cc)
target_compile_options(fuzz_entry_points PRIVATE -O1 -fno-sanitize=all)
target_link_libraries(fuzz_entry_points PUBLIC fuzz_targets)

if(INFERRY_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry_points -fsanitize=fuzzer)
endif()
