add_executable(gpuc-opt gpuc-opt.cpp)
target_link_libraries(gpuc-opt PRIVATE GpucCompiler MLIROptLib)
