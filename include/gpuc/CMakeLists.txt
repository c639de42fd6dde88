add_subdirectory(Conversion)
add_subdirectory(Dialect/Pipe)
add_subdirectory(Dialect/Tile)
