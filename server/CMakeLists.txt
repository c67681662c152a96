find_package(prometheus-cpp CONFIG REQUIRED)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

# Everything but the transports.
add_library(inferry_service STATIC
  config.cc heap_trimmer.cc infer_codec.cc inference_service.cc metrics.cc model_description.cc
  model_repository.cc statistics.cc)
target_link_libraries(inferry_service
  PUBLIC inferry_scheduler inferry_config_proto inferry_inference_proto prometheus-cpp::core
  PRIVATE PkgConfig::CRYPTO spdlog::spdlog)

add_executable(inferryd daemon.cc flags.cc grpc_server.cc listen_address.cc main.cc)
target_link_libraries(inferryd PRIVATE
  inferry_service inferry_inference_grpc absl::synchronization prometheus-cpp::pull spdlog::spdlog "${GRPC_REFLECTION}")
