add_subdirectory(fuzz)
add_subdirectory(lit)
add_subdirectory(unit)
