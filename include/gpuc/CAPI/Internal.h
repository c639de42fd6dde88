//===- Internal.h - What only the Python package calls ----------*- C++ -*-===//

#ifndef GPUC_CAPI_INTERNAL_H
#define GPUC_CAPI_INTERNAL_H

#include "gpuc-c/Runtime.h"

/// Like `gpucModuleCreate`, for a cubin that is known to be the manifest's.
/// Hashing it again would be a fifth of the time of a cache hit.
extern "C" GPUC_API GpucError *gpucInternalModuleAdopt(GpucString manifest,
                                                       GpucString cubin,
                                                       GpucModule **module);

#endif // GPUC_CAPI_INTERNAL_H
