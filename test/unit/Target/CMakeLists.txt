gpuc_add_unit_test(TargetTests
  MachineTest.cpp
  MoveTest.cpp
  RegistersTest.cpp
  SharedAccessTest.cpp
  TensorCopyTest.cpp
  WarpMmaTest.cpp
  WgmmaTest.cpp
  LINK GpucTarget)
