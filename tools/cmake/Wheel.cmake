# What a wheel holds besides an installation, whose prefix is the Python package: the extension
# modules, Z3, and the licences where Python's tools look for them.

include(${CMAKE_CURRENT_LIST_DIR}/Notices.cmake)

# `make wheel` builds only the modules, and takes the rest from an existing build.
if(GPUC_LIBRARY_DIR)
  install(SCRIPT ${GPUC_LIBRARY_DIR}/../cmake_install.cmake)
  load_cache(${GPUC_LIBRARY_DIR}/.. READ_WITH_PREFIX "" GPUC_Z3_LIBRARY)
endif()

set_target_properties(_compiler _runtime PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS _compiler _runtime DESTINATION .)

# A wheel has no links, so the file takes the name that the loader asks for.
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${GPUC_Z3_LIBRARY} OUTPUT_VARIABLE headers)
if(headers MATCHES "SONAME +([^\n]+)")
  file(REAL_PATH ${GPUC_Z3_LIBRARY} z3)
  install(FILES ${z3} DESTINATION lib RENAME ${CMAKE_MATCH_1})
endif()

set(licenses ${SKBUILD_METADATA_DIR}/licenses)
gpuc_install_linked_notices(${licenses})
gpuc_install_notice(${licenses} Z3 /usr/share/doc/libz3-dev/copyright
  /usr/share/licenses/z3/LICENSE /usr/share/licenses/z3-libs/LICENSE.txt)
file(GLOB nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
gpuc_install_notice(${licenses} nanobind ${nanobind_license})
# nanobind's hash map has its licence only at the top of its headers.
file(READ ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h text)
string(FIND "${text}" "#ifndef" end)
string(SUBSTRING "${text}" 0 ${end} text)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt "${text}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt DESTINATION ${licenses})
