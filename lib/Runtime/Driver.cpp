//===- Driver.cpp - From a bound call to driver calls ---------------------===//

#include "gpuc/Runtime/Driver.h"

#include "CudaApi.h"

#include "gpuc/Runtime/Failure.h"
#include "gpuc/Runtime/HostArithmetic.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ErrorHandling.h"

#include <bit>
#include <cstring>

namespace gpuc::runtime {
namespace {

using llvm::Error;

static_assert(std::endian::native == std::endian::little,
              "a parameter is the first bytes of its value");

cuda::TensorMapType getTensorMapType(ScalarType type) {
  switch (type) {
  case ScalarType::I1:
  case ScalarType::I8:
  case ScalarType::F8E4M3FN:
  case ScalarType::F8E5M2:
  case ScalarType::F8E8M0FNU:
    return cuda::UInt8;
  case ScalarType::I16:
    return cuda::UInt16;
  case ScalarType::I32:
    return cuda::Int32;
  case ScalarType::I64:
  case ScalarType::Index:
    return cuda::Int64;
  case ScalarType::F16:
    return cuda::Float16;
  case ScalarType::BF16:
    return cuda::BFloat16;
  case ScalarType::F32:
    return cuda::Float32;
  case ScalarType::F64:
    return cuda::Float64;
  }
  llvm_unreachable("unknown scalar type");
}

cuda::TensorMapSwizzle getTensorMapSwizzle(uint32_t bytes) {
  switch (bytes) {
  case 32:
    return cuda::Swizzle32;
  case 64:
    return cuda::Swizzle64;
  case 128:
    return cuda::Swizzle128;
  default:
    return cuda::SwizzleNone;
  }
}

/// A launch whose variant is chosen and whose values are all defined.
struct Choice {
  const Variant *variant;
  std::array<uint32_t, 3> grid;
};

class Launcher {
public:
  Launcher(const Function &function, Driver &driver, const HostResults &values)
      : function(function), driver(driver), values(values) {}

  Error run();

private:
  Error checkDefined(llvm::ArrayRef<ValueId> ids) const;
  Error checkDefined(const Parameter &parameter) const;
  Error choose(const Launch &launch);
  Error take(const Variant &variant);
  Error encode(const TensorMapParameter &map, void *destination);
  Error launch(const Choice &choice);

  const Function &function;
  Driver &driver;
  const HostResults &values;
  llvm::SmallVector<Choice, 4> choices;
};

Error Launcher::checkDefined(llvm::ArrayRef<ValueId> ids) const {
  if (llvm::all_of(ids, [&](ValueId id) { return values[id].has_value(); }))
    return Error::success();
  return fail("{0}: host arithmetic divides by zero", function.name);
}

Error Launcher::checkDefined(const Parameter &parameter) const {
  if (const auto *value = std::get_if<ValueParameter>(&parameter))
    return checkDefined(value->value);
  const auto &map = std::get<TensorMapParameter>(parameter);
  if (Error error = checkDefined(map.address))
    return error;
  if (Error error = checkDefined(map.extents))
    return error;
  return checkDefined(map.strides);
}

Error Launcher::choose(const Launch &launch) {
  for (const Variant &variant : launch.variants) {
    if (llvm::any_of(variant.grid, [&](ValueId id) { return values[id] == 0; }))
      return Error::success();
    // An earlier requirement may be what guards a later one's division.
    auto unmet = llvm::find_if(
        variant.requirements, [&](const Requirement &requirement) {
          return values[requirement.condition].value_or(0) == 0;
        });
    if (unmet == variant.requirements.end())
      return take(variant);
    if (Error error = checkDefined(unmet->condition))
      return error;
  }
  llvm::SmallVector<llvm::StringRef, 8> reasons;
  for (const Variant &variant : launch.variants)
    for (const Requirement &requirement : variant.requirements)
      if (values[requirement.condition] == 0 &&
          !llvm::is_contained(reasons, requirement.reason))
        reasons.push_back(requirement.reason);
  return fail("{0}: no kernel can serve these arguments: {1}", function.name,
              llvm::join(reasons, "; "));
}

Error Launcher::take(const Variant &variant) {
  if (Error error = checkDefined(variant.grid))
    return error;
  if (!values.areAllDefined())
    for (const Parameter &parameter : variant.parameters)
      if (Error error = checkDefined(parameter))
        return error;

  constexpr std::array<uint64_t, 3> kMaxGrid = {0x7fffffff, 0xffff, 0xffff};
  Choice choice{.variant = &variant};
  for (size_t axis = 0; axis < 3; ++axis) {
    uint64_t blocks = *values[variant.grid[axis]];
    if (blocks > kMaxGrid[axis])
      return fail("{0}: the grid has {1} blocks along {2}, but must have from "
                  "0 to {3}",
                  function.name, static_cast<int64_t>(blocks), "xyz"[axis],
                  kMaxGrid[axis]);
    if (blocks % variant.cluster[axis] != 0)
      return fail("{0}: the grid has {1} blocks along {2}, which is not a "
                  "multiple of the cluster's {3}",
                  function.name, blocks, "xyz"[axis], variant.cluster[axis]);
    choice.grid[axis] = blocks;
  }
  choices.push_back(choice);
  return Error::success();
}

Error Launcher::encode(const TensorMapParameter &map, void *destination) {
  TensorMapEncoding encoding{
      .dataType = map.rounds ? cuda::TFloat32 : getTensorMapType(map.element),
      .rank = static_cast<uint32_t>(map.extents.size()),
      .address = reinterpret_cast<void *>(*values[map.address]),
      .swizzle = getTensorMapSwizzle(map.swizzle),
      // A whole L2 line, which is also what CUTLASS and Triton ask for.
      .l2Promotion = cuda::kL2Promotion128};
  auto lookUp = [&](ValueId id) { return *values[id]; };
  llvm::transform(map.extents, encoding.extents.begin(), lookUp);
  llvm::transform(map.strides, encoding.strides.begin(), lookUp);
  llvm::copy(map.box, encoding.box.begin());

  Error error = driver.encodeTensorMap(encoding, destination);
  if (!error)
    return error;
  // libcuda says no more than "invalid argument".
  auto first = [](const auto &list, size_t count) {
    return llvm::make_range(list.begin(), list.begin() + count);
  };
  return fail("{0}: {1} (address {2}; innermost first, extents [{3}], byte "
              "strides [{4}] and box [{5}])",
              function.name, llvm::toString(std::move(error)), encoding.address,
              first(encoding.extents, encoding.rank),
              first(encoding.strides, encoding.rank - 1),
              first(encoding.box, encoding.rank));
}

Error Launcher::launch(const Choice &choice) {
  alignas(kTensorMapBytes)
      std::array<std::byte, kMaxParameterBytes + sizeof(uint64_t)>
          storage;
  llvm::SmallVector<void *, 64> pointers;
  size_t end = 0;
  for (const Parameter &parameter : choice.variant->parameters) {
    void *place = &storage[placeParameter(parameter, end)];
    pointers.push_back(place);
    if (const auto *value = std::get_if<ValueParameter>(&parameter)) {
      // The next parameter overwrites the bytes that are too many.
      uint64_t bits = *values[value->value];
      std::memcpy(place, &bits, sizeof(bits));
    } else if (Error error =
                   encode(std::get<TensorMapParameter>(parameter), place)) {
      return error;
    }
  }
  return driver.launch(*choice.variant, choice.grid, pointers);
}

Error Launcher::run() {
  for (const Check &check : function.checks) {
    HostResult holds = values[check.condition];
    if (!holds)
      return checkDefined(check.condition);
    if (holds == 0)
      return failAt(function, check.location, check.message);
  }
  for (const Launch &next : function.launches)
    if (Error error = choose(next))
      return error;
  for (const Choice &choice : choices)
    if (Error error = launch(choice))
      return error;
  return Error::success();
}

Sms limitSms(uint32_t smCount, uint32_t smLimit) {
  bool areLimited = smLimit != 0 && smLimit < smCount;
  return {areLimited ? smLimit : smCount, areLimited};
}

Error placeScratch(const Function &function, Driver &driver,
                   HostResults &values) {
  llvm::Expected<WorkspacePlan> plan = planWorkspace(function, values);
  if (!plan)
    return plan.takeError();
  uint64_t base = 0;
  if (plan->bytes != 0)
    if (Error error = driver.provideWorkspace(*plan).moveInto(base))
      return withContext(function.name, std::move(error));
  llvm::SmallVector<uint64_t, 4> addresses;
  for (const WorkspacePlan::Buffer &buffer : plan->buffers)
    addresses.push_back(base + buffer.offset);
  values.addScratch(addresses);
  return Error::success();
}

} // namespace

Error runCall(const BoundCall &call, const HostProgram &program, Driver &driver,
              uint32_t smLimit) {
  HostResults values(program, call, limitSms(driver.getSmCount(), smLimit));
  if (!call.function->scratch.empty())
    if (Error error = placeScratch(*call.function, driver, values))
      return error;
  return Launcher(*call.function, driver, values).run();
}

llvm::Expected<uint64_t> getWorkspaceBytes(const BoundCall &call,
                                           const HostProgram &program,
                                           uint32_t smCount, uint32_t smLimit) {
  llvm::Expected<WorkspacePlan> plan = planWorkspace(
      *call.function, HostResults(program, call, limitSms(smCount, smLimit)));
  if (!plan)
    return plan.takeError();
  return plan->bytes;
}

} // namespace gpuc::runtime
