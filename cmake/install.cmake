# What `cmake --install` puts in place: the libraries, their headers, the command and the package
# that find_package(ranvier) reads.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS ranvier neuralnetworks EXPORT ranvier
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

if(RANVIER_BUILD_CLI)
  # Relative, so that the installed tree can be moved.
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(ranvier_cli PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS ranvier_cli)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ranvier)
install(EXPORT ranvier NAMESPACE ranvier:: FILE ranvier-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(ranvier-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ranvier-config-version.cmake DESTINATION ${package_dir})
