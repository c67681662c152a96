include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(inferry_library SHARED inferry.cc)
target_link_libraries(inferry_library PRIVATE inferry_engine)
target_include_directories(inferry_library INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
set(version_script "${CMAKE_CURRENT_SOURCE_DIR}/inferry.map")
# Drivers and their threads stay for the life of the process, so dlclose leaves the library too.
target_link_options(inferry_library PRIVATE
  "LINKER:--version-script=${version_script}" LINKER:-z,nodelete)
set_target_properties(inferry_library PROPERTIES
  OUTPUT_NAME inferry EXPORT_NAME inferry SOVERSION 0 VERSION "${PROJECT_VERSION}"
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" LINK_DEPENDS "${version_script}")

install(TARGETS inferry_library EXPORT inferry
  LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT library
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES inferry.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" COMPONENT library)
install(FILES example.c
  DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/libinferry-dev/examples" COMPONENT library)

set(package_directory "${CMAKE_INSTALL_LIBDIR}/cmake/inferry")
install(EXPORT inferry NAMESPACE inferry:: FILE inferryConfig.cmake
  DESTINATION "${package_directory}" COMPONENT library)
write_basic_package_version_file(inferryConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/inferryConfigVersion.cmake"
  DESTINATION "${package_directory}" COMPONENT library)

# Paths start at the file itself, because `cmake --install --prefix` can still move them.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
  BASE_DIRECTORY "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" OUTPUT_VARIABLE pc_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR
  BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE prefix_to_libdir)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
  BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE prefix_to_includedir)
configure_file(inferry.pc.in inferry.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/inferry.pc"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT library)
