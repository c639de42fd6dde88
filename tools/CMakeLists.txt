# gpuc_add_program(<name> <entry point> <source>... LINK <library>...)
# The sources join libgpuc-compiler; see Programs.h.
function(gpuc_add_program name entry)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" LINK)
  add_library(${name}-objects OBJECT ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}-objects PUBLIC ${arg_LINK})
  target_link_libraries(gpuc-compiler PRIVATE ${name}-objects)

  file(CONFIGURE OUTPUT main.c CONTENT
    "int ${entry}(int, char **);\nint main(int argc, char **argv) { return ${entry}(argc, argv); }\n")
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/main.c)
  target_link_libraries(${name} PRIVATE gpuc-compiler)
endfunction()

add_subdirectory(gpuc)
add_subdirectory(gpuc-lsp-server)
add_subdirectory(gpuc-opt)
