add_subdirectory(PipeToNVVM)
add_subdirectory(TileToPipe)
