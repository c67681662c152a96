include(CMakePackageConfigHelpers)

# Makes `target` libNAME, and installs it as `component` with its files for CMake and pkg-config.
# The caller's folder holds NAME.map, NAME.pc.in and, if users need other packages, NAMEConfig.cmake.
function(ship_library target name component)
  set(version_script "${CMAKE_CURRENT_SOURCE_DIR}/${name}.map")
  # Drivers, gRPC and their threads stay for the life of the process, so dlclose leaves it too.
  target_link_options(${target} PRIVATE "LINKER:--version-script=${version_script}" LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} EXPORT_NAME ${name} SOVERSION 0 VERSION "${PROJECT_VERSION}"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" LINK_DEPENDS "${version_script}")
  install(TARGETS ${target} EXPORT ${name}
    LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT ${component}
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")

  set(package_directory "${CMAKE_INSTALL_LIBDIR}/cmake/${name}")
  set(targets_file ${name}Config.cmake)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}Config.cmake")
    install(FILES ${name}Config.cmake DESTINATION "${package_directory}" COMPONENT ${component})
    set(targets_file ${name}Targets.cmake)
  endif()
  install(EXPORT ${name} NAMESPACE inferry:: FILE ${targets_file}
    DESTINATION "${package_directory}" COMPONENT ${component})
  write_basic_package_version_file(${name}ConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}ConfigVersion.cmake"
    DESTINATION "${package_directory}" COMPONENT ${component})

  # Paths start at the file itself, because `cmake --install --prefix` can still move them.
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
    BASE_DIRECTORY "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" OUTPUT_VARIABLE pc_to_prefix)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR
    BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE prefix_to_libdir)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
    BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE prefix_to_includedir)
  configure_file(${name}.pc.in ${name}.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT ${component})
endfunction()
