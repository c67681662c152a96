find_package(Boost 1.74 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

# Image files. The command uses them too.
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libjpeg spng)
file(GLOB image_sources CONFIGURE_DEPENDS image/*.cc)
add_library(inferry_image STATIC ${image_sources})
target_link_libraries(inferry_image PUBLIC inferry_core PRIVATE PkgConfig::CODECS)
# -O2 leaves their loops over every pixel scalar.
set_source_files_properties(image/resampler.cc photo/photo_input.cc PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

# Everything but the transports.
file(GLOB_RECURSE service_sources CONFIGURE_DEPENDS photo/*.cc repository/*.cc)
add_library(inferry_service STATIC
  classification.cc config.cc device_setup.cc failure_log.cc heap_trimmer.cc infer_codec.cc
  inference_service.cc labels.cc metrics.cc split_request.cc statistics.cc status_report.cc
  text_file.cc token_file.cc ${service_sources})
target_link_libraries(inferry_service
  PUBLIC inferry_image inferry_scheduler inferry_config_proto inferry_inference_proto
         prometheus-cpp::core
  PRIVATE OpenSSL::Crypto spdlog::spdlog)
precompile_headers(inferry_service <google/protobuf/message.h>)

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(page_entries "")
foreach(path IN LISTS page_files)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  string(APPEND page_entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT "${GENERATED_DIR}/server/page/files.inc" @ONLY CONTENT "@page_entries@")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})

file(READ http/openapi.json openapi)
file(CONFIGURE OUTPUT "${GENERATED_DIR}/server/http/openapi.h" @ONLY
  CONTENT "inline constexpr char kOpenApi[] = R\"json(@openapi@)json\";\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS http/openapi.json)

# HTTP's bodies, with no socket.
set(body_sources
  http/form.cc http/json_reader.cc http/json_writer.cc http/message.cc net/compression.cc)
add_library(inferry_http_bodies STATIC ${body_sources})
target_link_libraries(inferry_http_bodies PUBLIC inferry_service PRIVATE simdjson::simdjson ZLIB::ZLIB)

file(GLOB transport_sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
  grpc/*.cc http/*.cc net/*.cc security/*.cc)
list(REMOVE_ITEM transport_sources ${body_sources})
add_executable(inferryd
  check.cc daemon.cc flags.cc logging.cc main.cc process_limits.cc status_line.cc
  systemd_notifier.cc ${transport_sources})
target_link_libraries(inferryd PRIVATE
  inferry_http_bodies inferry_health_grpc inferry_inference_grpc absl::synchronization Boost::headers OpenSSL::SSL
  PkgConfig::SYSTEMD simdjson::simdjson spdlog::spdlog ZLIB::ZLIB
  "${GRPC_REFLECTION}")
precompile_headers(inferryd <future> <google/protobuf/message.h>)
