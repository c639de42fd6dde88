# Installs the programs, the C API and the package that find_package(gpuc) reads. The tree can be
# moved, which is how it gets into a wheel.

include(CMakePackageConfigHelpers)
include(Notices)

set(programs gpuc gpuc-opt gpuc-lsp-server)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(gpuc-runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(gpuc-compiler PROPERTIES EXPORT_NAME compiler)
target_link_libraries(gpuc-compiler INTERFACE gpuc-runtime)

install(TARGETS ${programs} gpuc-compiler gpuc-runtime EXPORT gpuc
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/gpuc-c DESTINATION include)
install(EXPORT gpuc NAMESPACE gpuc:: FILE gpucConfig.cmake DESTINATION lib/cmake/gpuc)
write_basic_package_version_file(gpucConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/gpucConfigVersion.cmake DESTINATION lib/cmake/gpuc)

gpuc_install_linked_notices(share/doc/gpuc)
