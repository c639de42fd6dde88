add_subdirectory(gpuc)
add_subdirectory(gpuc-opt)
