gpuc_add_unit_test(TargetTests
  MachineTest.cpp
  MoveTest.cpp
  RegistersTest.cpp
  SharedAccessTest.cpp
  Tcgen05Test.cpp
  TensorCopyTest.cpp
  WarpMmaTest.cpp
  WgmmaTest.cpp
  LINK GpucTarget)
