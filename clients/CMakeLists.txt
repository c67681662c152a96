find_package(OpenSSL REQUIRED)
include(ship_library.cmake)
add_subdirectory(c)
add_subdirectory(cpp)

set(array_file_sources cli/io/npz.cc cli/local/verify/text_vectors.cc)
add_library(inferry_array_files STATIC ${array_file_sources})
target_link_libraries(inferry_array_files PUBLIC inferry_service PRIVATE PkgConfig::ZIP)

pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.85)
pkg_check_modules(FREETYPE REQUIRED IMPORTED_TARGET freetype2)
set(INFERRY_FONT /usr/share/fonts/truetype/dejavu/DejaVuSans.ttf CACHE STRING
  "The font in which the command draws captions")
file(GLOB_RECURSE command_sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS cli/*.cc)
list(REMOVE_ITEM command_sources ${array_file_sources})
add_executable(inferry ${command_sources})
target_link_libraries(inferry PRIVATE
  inferry_array_files inferry_client_objects inferry_engine inferry_service inferry_simulation
  OpenSSL::Crypto PkgConfig::CURL PkgConfig::FREETYPE spdlog::spdlog)
set_source_files_properties(cli/io/canvas.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS INFERRY_FONT="${INFERRY_FONT}")
precompile_headers(inferry <nlohmann/json.hpp>)
