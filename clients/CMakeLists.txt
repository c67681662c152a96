include(ship_library.cmake)
add_subdirectory(c)
add_subdirectory(cpp)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(inferry ${command_sources})
target_link_libraries(inferry PRIVATE
  inferry_client_objects inferry_engine inferry_service inferry_simulation PkgConfig::ZIP
  spdlog::spdlog)
