# What the daemon and its workers share.
add_library(inferry_ipc STATIC ipc/channel.cc ipc/messages.cc ipc/shared_memory.cc)
target_link_libraries(inferry_ipc PUBLIC inferry_core inferry_worker_proto)

find_package(spdlog REQUIRED GLOBAL)
add_library(inferry_scheduler STATIC
  batch_queue.cc collate.cc corner.cc device_worker.cc discovery.cc dispatcher.cc precompile.cc
  scheduler.cc worker_process.cc)
target_link_libraries(inferry_scheduler PUBLIC inferry_ipc absl::synchronization absl::time
  Threads::Threads PRIVATE spdlog::spdlog)

add_executable(inferry-worker worker/main.cc worker/worker.cc)
target_link_libraries(inferry-worker PRIVATE inferry_engine inferry_ipc)
