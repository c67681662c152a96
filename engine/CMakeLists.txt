set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # For libinferry.
add_compile_options(-fno-semantic-interposition)

# The plain types that every part of Inferry shares. No OpenCL and no model formats.
file(GLOB core_sources CONFIGURE_DEPENDS base/*.cc device/*.cc tensor/*.cc)
add_library(inferry_core STATIC ${core_sources})
target_link_libraries(inferry_core PUBLIC
  absl::inlined_vector absl::span absl::status absl::statusor absl::str_format absl::strings)
precompile_headers(inferry_core)

find_program(FLATC flatc REQUIRED)
function(add_flatbuffer_header variable folder name)
  set(header "${GENERATED_DIR}/engine/${folder}/${name}_generated.h")
  add_custom_command(OUTPUT "${header}"
    COMMAND "${FLATC}" --cpp --scoped-enums -o "${GENERATED_DIR}/engine/${folder}"
            "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/${name}.fbs"
    DEPENDS ${folder}/${name}.fbs)
  set(${variable} "${header}" PARENT_SCOPE)
endfunction()
add_flatbuffer_header(tflite_header import/tflite tflite)
add_flatbuffer_header(metadata_header import/metadata metadata)

# From a model file to a graph and its memory plan. Needs no device.
file(GLOB graph_sources CONFIGURE_DEPENDS
  graph/*.cc import/*.cc import/encoder/*.cc import/onnx/*.cc import/tflite/*.cc
  memory/*.cc ops/*.cc passes/*.cc)
add_library(inferry_graph STATIC
  ${graph_sources} session/model.cc session/model_file.cc "${tflite_header}")
find_library(FLATBUFFERS flatbuffers REQUIRED)
find_library(ONNX_PROTO onnx_proto REQUIRED)
find_package(Protobuf REQUIRED)
target_link_libraries(inferry_graph
  PUBLIC inferry_core PRIVATE "${FLATBUFFERS}" "${ONNX_PROTO}" protobuf::libprotobuf)
precompile_headers(inferry_graph)
set_source_files_properties(import/onnx/file.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS "ONNX_ML=1;ONNX_NAMESPACE=onnx")
if(INFERRY_SANITIZE MATCHES fuzzer)
  set_source_files_properties(graph/constant_budget.cc PROPERTIES
    COMPILE_DEFINITIONS FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

# A model in another number format, for test benches.
add_library(inferry_simulation STATIC simulation/number_format.cc simulation/simulation.cc)
target_link_libraries(inferry_simulation PUBLIC inferry_graph)

# What a model file says about its pictures and labels.
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)
file(GLOB metadata_sources CONFIGURE_DEPENDS import/metadata/*.cc)
add_library(inferry_metadata STATIC ${metadata_sources} "${metadata_header}")
target_link_libraries(inferry_metadata
  PUBLIC inferry_core PRIVATE inferry_graph PkgConfig::ZIP protobuf::libprotobuf)

# Runs kernels/`script`.cmake, which writes a C++ file from the files that follow.
function(add_kernel_table variable script)
  set(output "${GENERATED_DIR}/engine/kernels/${script}.cc")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DDIRECTORY=${CMAKE_CURRENT_SOURCE_DIR}/kernels"
            "-DOUTPUT=${output}" -P "${CMAKE_CURRENT_SOURCE_DIR}/kernels/${script}.cmake"
    DEPENDS ${ARGN} kernels/${script}.cmake)
  set(${variable} "${output}" PARENT_SCOPE)
endfunction()
file(GLOB_RECURSE kernel_texts CONFIGURE_DEPENDS kernels/*.cl)
add_kernel_table(embedded_kernels embed ${kernel_texts})
file(GLOB creator_sources CONFIGURE_DEPENDS kernels/ops/*.cc)
add_kernel_table(kernel_creators list_creators ${creator_sources})

pkg_check_modules(OPENCL REQUIRED IMPORTED_TARGET GLOBAL OpenCL)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS kernels/*.cc opencl/*.cc session/*.cc tuning/*.cc)
list(FILTER device_sources EXCLUDE REGEX "session/model(_file)?\\.cc$")
add_library(inferry_engine STATIC ${device_sources} "${embedded_kernels}" "${kernel_creators}")
# Their loops over every weight take much of a load, and -O2 leaves those scalar.
set_source_files_properties(kernels/cpu/inner_product.cc kernels/cpu/packing.cc kernels/winograd.cc
  PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
precompile_headers(inferry_engine)
target_compile_definitions(inferry_engine PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(inferry_engine PUBLIC inferry_graph PkgConfig::OPENCL PRIVATE PkgConfig::XXHASH)
