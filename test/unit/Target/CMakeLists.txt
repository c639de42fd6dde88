gpuc_add_unit_test(TargetTests
  MachineTest.cpp
  MoveTest.cpp
  RegistersTest.cpp
  SharedAccessTest.cpp
  TensorCopyTest.cpp
  WgmmaTest.cpp
  LINK GpucTarget)
