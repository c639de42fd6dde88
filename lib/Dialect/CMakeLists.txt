add_subdirectory(Pipe)
add_subdirectory(Tile)
