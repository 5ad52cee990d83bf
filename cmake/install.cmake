# The installation for C and C++. python/CMakeLists.txt has that of the wheel.
include(CMakePackageConfigHelpers)

set_target_properties(gossip PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS gossip EXPORT gossip)
install(TARGETS gossipd)
install(DIRECTORY include/ TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gossip)
install(EXPORT gossip NAMESPACE gossip:: FILE gossip-targets.cmake DESTINATION ${package_folder})
configure_file(cmake/gossip-config.cmake.in gossip-config.cmake @ONLY)
write_basic_package_version_file(gossip-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/gossip-config.cmake ${PROJECT_BINARY_DIR}/gossip-config-version.cmake
  DESTINATION ${package_folder})

# Relative to the file itself, since `cmake --install --prefix` comes after this has run.
file(RELATIVE_PATH include_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/gossip.pc.in gossip.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gossip.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
