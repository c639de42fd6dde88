//===- CompileAndEmulate.c - A user of the installed C API ----------------===//
//
// Compiles the function `vector_add` in its argument, and emulates a call.
//
//===----------------------------------------------------------------------===//

#include <gpuc-c/Compiler.h>
#include <gpuc-c/Device.h>
#include <gpuc-c/Emulator.h>
#include <gpuc-c/Inspect.h>
#include <gpuc-c/Interpreter.h>
#include <gpuc-c/Runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static GpucString text(const char *data) {
  return (GpucString){data, strlen(data)};
}

static void check(GpucError *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", gpucErrorGetMessage(error));
  gpucErrorDestroy(error);
  exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  if (argc != 2)
    return EXIT_FAILURE;
  GpucCompilation *compilation = NULL;
  check(gpucCompile(text(argv[1]), NULL, &compilation));
  GpucModule *module = NULL;
  check(gpucModuleCreate(gpucCompilationGetManifest(compilation),
                         gpucCompilationGetCubin(compilation), &module));
  gpucCompilationDestroy(compilation);
  const GpucFunction *function = NULL;
  check(gpucModuleGetFunction(module, text("vector_add"), &function));

  float vectors[3][3] = {{1, 2, 3}, {10, 20, 30}, {0, 0, 0}};
  const int64_t shape[] = {3};
  GpucArgument arguments[3];
  for (int i = 0; i < 3; ++i) {
    arguments[i].kind = GPUC_ARGUMENT_ARRAY;
    arguments[i].array = (GpucArray){.data = vectors[i],
                                     .type = GPUC_TYPE_F32,
                                     .rank = 1,
                                     .shape = shape,
                                     .device = GPUC_DEVICE_HOST};
  }
  check(gpucFunctionEmulate(function, arguments, 3, NULL));
  gpucModuleDestroy(module);
  printf("%g %g %g\n", vectors[2][0], vectors[2][1], vectors[2][2]);
  return EXIT_SUCCESS;
}
