find_package(Boost 1.74 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

# Image files. The command uses them too.
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libjpeg spng)
file(GLOB image_sources CONFIGURE_DEPENDS vision/codecs/*.cc)
add_library(inferry_image STATIC ${image_sources})
target_link_libraries(inferry_image PUBLIC inferry_core PRIVATE PkgConfig::CODECS)
# -O2 leaves their loops over every pixel scalar.
set_source_files_properties(vision/codecs/resampler.cc vision/preprocess/image_input.cc
  PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

# Everything but the transports.
pkg_check_modules(UNICODE REQUIRED IMPORTED_TARGET GLOBAL libpcre2-32 libutf8proc)
file(GLOB_RECURSE service_sources CONFIGURE_DEPENDS
  base/*.cc config/*.cc kserve/*.cc metrics/*.cc model/*.cc repository/*.cc servable/*.cc
  service/*.cc stages/*.cc text/*.cc vision/*.cc)
list(REMOVE_ITEM service_sources ${image_sources})
add_library(inferry_service STATIC ${service_sources})
target_link_libraries(inferry_service
  PUBLIC inferry_image inferry_scheduler inferry_config_proto inferry_inference_proto
         prometheus-cpp::core
  PRIVATE absl::flat_hash_map OpenSSL::Crypto PkgConfig::UNICODE spdlog::spdlog)
precompile_headers(inferry_service <google/protobuf/message.h>)

file(GLOB page_files CONFIGURE_DEPENDS frontends/page/*)
set(page_entries "")
foreach(path IN LISTS page_files)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  string(APPEND page_entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT "${GENERATED_DIR}/server/frontends/page/files.inc" @ONLY CONTENT "@page_entries@")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})

file(READ frontends/http/openapi.json openapi)
file(CONFIGURE OUTPUT "${GENERATED_DIR}/server/frontends/http/openapi.h" @ONLY
  CONTENT "inline constexpr char kOpenApi[] = R\"json(@openapi@)json\";\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS frontends/http/openapi.json)

# HTTP's bodies, with no socket.
set(body_sources
  http/form.cc http/json_reader.cc http/json_writer.cc http/message.cc net/compression.cc)
list(TRANSFORM body_sources PREPEND frontends/)
add_library(inferry_http_bodies STATIC ${body_sources})
target_link_libraries(inferry_http_bodies PUBLIC inferry_service PRIVATE simdjson::simdjson ZLIB::ZLIB)

file(GLOB daemon_sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
  daemon/*.cc frontends/*/*.cc)
list(REMOVE_ITEM daemon_sources ${body_sources})
add_executable(inferryd ${daemon_sources})
target_link_libraries(inferryd PRIVATE
  inferry_http_bodies inferry_health_grpc inferry_inference_grpc absl::synchronization Boost::headers OpenSSL::SSL
  PkgConfig::SYSTEMD simdjson::simdjson spdlog::spdlog ZLIB::ZLIB
  "${GRPC_REFLECTION}")
precompile_headers(inferryd <future> <google/protobuf/message.h>)
