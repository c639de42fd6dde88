add_subdirectory(fuzz)
add_subdirectory(lit)
add_subdirectory(unit)

# Compiled here too, so that it is linted.
add_library(GpucOutsideProject OBJECT install/CompileAndEmulate.c)
