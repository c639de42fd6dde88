//===- CApiTest.c - The C API, from C -------------------------------------===//

#include "gpuc-c/Compiler.h"
#include "gpuc-c/Device.h"
#include "gpuc-c/Inspect.h"
#include "gpuc-c/Runtime.h"

#include <stdio.h>
#include <string.h>

/// store(out: memref<i32>, value: i32)
static const char kManifest[] =
    "{\"format\":1,\"producer\":\"test\",\"target\":\"sm_90a\",\"ptx\":\""
    ".version 8.8\\n.target sm_90a\\n.address_size 64\\n"
    ".entry k(.param .u64 p, .param .u32 v) { .reg .b64 a; .reg .b32 b;"
    "ld.param.u64 a, [p]; ld.param.u32 b, [v]; st.global.u32 [a], b; ret; }\","
    "\"functions\":[{\"name\":\"store\",\"arguments\":["
    "{\"name\":\"out\",\"kind\":\"memref\",\"type\":\"i32\",\"shape\":[],"
    "\"strides\":\"contiguous\",\"read\":false,\"written\":true,"
    "\"alignment\":1,\"may_alias\":false},"
    "{\"name\":\"value\",\"kind\":\"scalar\",\"type\":\"i32\"}],"
    "\"values\":[{\"op\":\"constant\",\"value\":1},"
    "{\"op\":\"address\",\"argument\":0},{\"op\":\"scalar\",\"argument\":1}],"
    "\"checks\":[],\"launches\":[{\"variants\":[{\"kernel\":\"k\","
    "\"requirements\":[],\"grid\":[0,0,0],\"block\":[1,1,1],"
    "\"cluster\":[1,1,1],\"shared_bytes\":0,\"parameters\":["
    "{\"kind\":\"value\",\"value\":1,\"bytes\":8},"
    "{\"kind\":\"value\",\"value\":2,\"bytes\":4}]}]}]}]}";

static int failures = 0;

static GpucString text(const char *data) {
  return (GpucString){data, strlen(data)};
}

/// A `kind` of zero expects success.
static void expect(int kind, GpucError *error, int line) {
  if ((error ? (int)gpucErrorGetKind(error) : 0) != kind) {
    printf("line %d: %s\n", line,
           error ? gpucErrorGetMessage(error) : "no error");
    ++failures;
  }
  gpucErrorDestroy(error);
}
#define EXPECT(kind, call) expect(kind, call, __LINE__)

int main(void) {
  GpucModule *module = NULL;
  const GpucFunction *store = NULL;
  EXPECT(GPUC_ERROR_LOAD, gpucModuleCreate(text("{"), text(""), &module));
  EXPECT(0, gpucModuleCreate(text(kManifest), text(""), &module));
  if (!module)
    return 1;
  EXPECT(GPUC_ERROR_LOAD, gpucModuleGetFunction(module, text("load"), &store));
  EXPECT(0, gpucModuleGetFunction(module, text("store"), &store));

  int32_t out = 0;
  GpucArgument arguments[] = {
      {.array = {.data = &out,
                 .type = GPUC_TYPE_I32,
                 .device = GPUC_DEVICE_HOST}},
      {.kind = GPUC_ARGUMENT_SIGNED, .signedValue = -5}};
  EXPECT(0, gpucFunctionEmulate(store, arguments, 2, NULL));
  EXPECT(GPUC_ERROR_LAUNCH, gpucFunctionEmulate(store, arguments, 1, NULL));
  EXPECT(GPUC_ERROR_LAUNCH, gpucFunctionLaunch(store, arguments, 2, NULL));

  double seconds = 0;
  EXPECT(GPUC_ERROR_LAUNCH,
         gpucFunctionMeasure(store, arguments, 2, NULL, NULL, &seconds));
  GpucDeviceInfo info = {.structSize = sizeof(info)};
  EXPECT(GPUC_ERROR_LAUNCH, gpucDeviceGetInfo(INT32_MAX, &info));

  GpucEmulateOptions options = {.structSize = sizeof(options), .maxSteps = 1};
  EXPECT(GPUC_ERROR_STEP_LIMIT,
         gpucFunctionEmulate(store, arguments, 2, &options));
  // As a caller would pass it whose header had no `maxSteps` yet.
  options.structSize = offsetof(GpucEmulateOptions, maxSteps);
  EXPECT(0, gpucFunctionEmulate(store, arguments, 2, &options));
  options.structSize = 0;
  EXPECT(GPUC_ERROR_LAUNCH, gpucFunctionEmulate(store, arguments, 2, &options));
  struct {
    GpucEmulateOptions known;
    uint64_t unknown;
  } later = {.known = {.structSize = sizeof(later)}};
  EXPECT(0, gpucFunctionEmulate(store, arguments, 2, &later.known));
  later.unknown = 1;
  EXPECT(GPUC_ERROR_LAUNCH,
         gpucFunctionEmulate(store, arguments, 2, &later.known));

  gpucModuleDestroy(module);
  return failures != 0 || out != -5;
}
