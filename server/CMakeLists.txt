find_package(Boost 1.74 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

# Everything but the transports.
file(GLOB repository_sources CONFIGURE_DEPENDS repository/*.cc)
add_library(inferry_service STATIC
  classification.cc config.cc heap_trimmer.cc infer_codec.cc inference_service.cc metrics.cc
  split_request.cc statistics.cc text_file.cc ${repository_sources})
target_link_libraries(inferry_service
  PUBLIC inferry_scheduler inferry_config_proto inferry_inference_proto prometheus-cpp::core
  PRIVATE OpenSSL::Crypto spdlog::spdlog)

file(READ http/openapi.json openapi)
file(CONFIGURE OUTPUT "${GENERATED_DIR}/server/http/openapi.h" @ONLY
  CONTENT "inline constexpr char kOpenApi[] = R\"json(@openapi@)json\";\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS http/openapi.json)

file(GLOB transport_sources CONFIGURE_DEPENDS grpc/*.cc http/*.cc net/*.cc security/*.cc)
add_executable(inferryd
  check.cc daemon.cc device_setup.cc flags.cc logging.cc main.cc status_line.cc systemd_notifier.cc
  ${transport_sources})
target_link_libraries(inferryd PRIVATE
  inferry_service inferry_health_grpc inferry_inference_grpc absl::synchronization Boost::headers OpenSSL::SSL
  PkgConfig::SYSTEMD simdjson::simdjson spdlog::spdlog ZLIB::ZLIB
  "${GRPC_REFLECTION}")
