find_package(GTest REQUIRED CONFIG)

add_subdirectory(Layout)
add_subdirectory(Target)
add_subdirectory(Schedule)
add_subdirectory(Runtime)
add_subdirectory(Emulator)
