# What the daemon and its workers share.
add_library(inferry_ipc STATIC
  ipc/channel.cc ipc/command_reader.cc ipc/messages.cc ipc/notes.cc ipc/shared_memory.cc)
target_link_libraries(inferry_ipc PUBLIC inferry_core inferry_worker_proto Threads::Threads)

# Queues and decisions, with no clock, thread or process.
add_library(inferry_dispatch STATIC
  admission.cc arrival_gaps.cc batch_queue.cc cost_model.cc device_account.cc dispatcher.cc
  forming.cc placement.cc)
target_link_libraries(inferry_dispatch PUBLIC inferry_core absl::str_format)

find_package(spdlog REQUIRED GLOBAL)
add_library(inferry_scheduler STATIC
  blame.cc collate.cc compiler.cc corner.cc deployment.cc device_worker.cc discovery.cc
  driver_advice.cc driver_files.cc memory_budget.cc model_loads.cc scheduler.cc
  worker_process.cc)
target_link_libraries(inferry_scheduler PUBLIC inferry_dispatch inferry_ipc absl::time
  Threads::Threads PRIVATE spdlog::spdlog)
precompile_headers(inferry_scheduler <google/protobuf/message.h>)

# Relative, so that an installed tree can be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBEXECDIR BASE_DIRECTORY "${CMAKE_INSTALL_FULL_BINDIR}"
  OUTPUT_VARIABLE libexec_from_bin)
set_source_files_properties(worker_process.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS INFERRY_WORKER_FOLDER="${libexec_from_bin}/inferry")

add_executable(inferry-worker
  worker/check_model.cc worker/device_check.cc worker/main.cc worker/model_loader.cc worker/worker.cc)
target_link_libraries(inferry-worker PRIVATE inferry_engine inferry_ipc inferry_notes)
