gpuc_add_unit_test(EmulatorTests LaunchTest.cpp LINK GpucEmulator)
gpuc_add_unit_test(NumericsTests NumericsTest.cpp LINK GpucEmulator)
target_include_directories(NumericsTests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Emulator)
