set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # For libinferry-client.
add_compile_options(-fno-semantic-interposition)

find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(out "${GENERATED_DIR}/protos")
file(MAKE_DIRECTORY "${out}")
file(GLOB schemas CONFIGURE_DEPENDS *.proto)

function(add_proto_library name)
  add_custom_command(OUTPUT "${out}/${name}.pb.cc" "${out}/${name}.pb.h"
    COMMAND protobuf::protoc "-I${PROJECT_SOURCE_DIR}" "--cpp_out=${GENERATED_DIR}"
            "${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto"
    DEPENDS ${schemas})
  add_library(inferry_${name}_proto STATIC "${out}/${name}.pb.cc")
  target_compile_options(inferry_${name}_proto PRIVATE -w)
  target_link_libraries(inferry_${name}_proto PUBLIC protobuf::libprotobuf ${ARGN})
endfunction()

add_proto_library(config)
add_proto_library(health)
add_proto_library(worker)
add_proto_library(model_config)
add_proto_library(status)
add_proto_library(inference inferry_model_config_proto inferry_status_proto)

# The stubs stand apart, so that the messages can be used without gRPC.
function(add_grpc_library name)
  add_custom_command(OUTPUT "${out}/${name}.grpc.pb.cc" "${out}/${name}.grpc.pb.h"
    COMMAND protobuf::protoc "-I${PROJECT_SOURCE_DIR}" "--grpc_out=${GENERATED_DIR}"
            "--plugin=protoc-gen-grpc=${GRPC_PLUGIN}" "${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto"
    DEPENDS ${schemas})
  add_library(inferry_${name}_grpc STATIC "${out}/${name}.grpc.pb.cc")
  target_compile_options(inferry_${name}_grpc PRIVATE -w -O1)
  target_link_libraries(inferry_${name}_grpc PUBLIC inferry_${name}_proto PkgConfig::GRPC)
endfunction()

add_grpc_library(health)
add_grpc_library(inference)
