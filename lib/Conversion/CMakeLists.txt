add_subdirectory(Collectives)
add_subdirectory(PipeToNVVM)
add_subdirectory(TileToPipe)
