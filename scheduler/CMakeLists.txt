# What the daemon and its workers share.
add_library(inferry_ipc STATIC
  ipc/channel.cc ipc/command_reader.cc ipc/messages.cc ipc/metadata.cc ipc/shared_memory.cc)
target_link_libraries(inferry_ipc PUBLIC inferry_core inferry_worker_proto Threads::Threads)

# Queues and decisions, with no clock, thread or process.
file(GLOB policy_sources CONFIGURE_DEPENDS api/*.cc policy/*.cc)
add_library(inferry_dispatch STATIC ${policy_sources})
target_link_libraries(inferry_dispatch PUBLIC inferry_core absl::cord absl::str_format)

find_package(spdlog REQUIRED GLOBAL)
file(GLOB scheduler_sources CONFIGURE_DEPENDS batching/*.cc devices/*.cc loading/*.cc supervisor/*.cc)
add_library(inferry_scheduler STATIC scheduler.cc ${scheduler_sources})
target_link_libraries(inferry_scheduler PUBLIC inferry_dispatch inferry_ipc absl::time
  Threads::Threads PRIVATE spdlog::spdlog)
precompile_headers(inferry_scheduler <google/protobuf/message.h>)

# Relative, so that an installed tree can be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBEXECDIR BASE_DIRECTORY "${CMAKE_INSTALL_FULL_BINDIR}"
  OUTPUT_VARIABLE libexec_from_bin)
set_source_files_properties(devices/worker_process.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS INFERRY_WORKER_FOLDER="${libexec_from_bin}/inferry")

add_executable(inferry-worker
  worker/check_model.cc worker/device_check.cc worker/main.cc worker/model_loader.cc worker/worker.cc)
target_link_libraries(inferry-worker PRIVATE inferry_engine inferry_ipc inferry_metadata)
