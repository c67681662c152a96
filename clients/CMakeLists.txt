file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(inferry ${command_sources})
target_link_libraries(inferry PRIVATE
  inferry_engine inferry_image inferry_scheduler inferry_inference_grpc spdlog::spdlog)

add_subdirectory(c)
