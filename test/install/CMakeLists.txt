# A user's project, which test_installation.py builds against an installation.

cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES C)

find_package(gpuc 0.1 REQUIRED)

add_executable(compile-and-emulate CompileAndEmulate.c)
target_link_libraries(compile-and-emulate PRIVATE gpuc::compiler)
set_target_properties(compile-and-emulate PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(compile-and-emulate PRIVATE -Wall -Wextra -pedantic -Werror)
