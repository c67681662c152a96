# The command takes the objects, so that it needs no installed library.
add_library(inferry_client_objects OBJECT client.cc grpc_transport.cc)
set_target_properties(inferry_client_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(inferry_client_objects PUBLIC inferry_core inferry_inference_grpc)

add_library(inferry_client SHARED)
target_link_libraries(inferry_client PRIVATE inferry_client_objects PUBLIC absl::statusor)
target_compile_features(inferry_client INTERFACE cxx_std_17)
target_include_directories(inferry_client INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
ship_library(inferry_client inferry-client client)
install(FILES inferry/client.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/inferry" COMPONENT client)
