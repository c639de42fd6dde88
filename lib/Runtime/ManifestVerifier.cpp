//===- ManifestVerifier.cpp - What the runtime relies on ------------------===//

#include "Capability.h"
#include "HostOps.h"

#include "gpuc/Runtime/Failure.h"
#include "gpuc/Runtime/Manifest.h"
#include "gpuc/Runtime/Parameters.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SHA256.h"

namespace gpuc::runtime {
namespace {

using llvm::Error;

/// Verifies each item, and names the one that fails as `kind` and its index.
template <typename T, typename Verify>
Error verifyEach(const char *kind, const std::vector<T> &items, Verify verify) {
  for (auto [index, item] : llvm::enumerate(items))
    if (Error error = verify(item))
      return withContext(kind + (" " + llvm::Twine(index)), std::move(error));
  return Error::success();
}

Error verifyUses(llvm::ArrayRef<ValueId> uses, size_t defined) {
  for (ValueId use : uses)
    if (use >= defined)
      return fail("value {0} is not defined before its use", use);
  return Error::success();
}

Error verifyArgument(const ArgumentSpec &argument) {
  const auto *memref = std::get_if<MemRefSpec>(&argument.type);
  if (!memref)
    return Error::success();
  if (llvm::any_of(memref->shape,
                   [](StaticSize extent) { return extent.value_or(0) < 0; }))
    return fail("an extent is negative");
  if (memref->strides && memref->strides->size() != memref->shape.size())
    return fail("there must be one stride per dimension");
  if (!llvm::isPowerOf2_32(memref->alignment))
    return fail("the alignment must be a power of two");
  return Error::success();
}

Error verifyValue(const HostValue &value, size_t defined,
                  const Function &function) {
  llvm::ArrayRef<ArgumentSpec> arguments = function.arguments;
  if (value.operands.size() != getOperandCount(value.op))
    return fail("'{0}' takes {1} operands", getName(value.op),
                getOperandCount(value.op));
  if (hasBits(value.op) && (value.bits < 1 || value.bits > 64))
    return fail("bits must be from 1 to 64");
  if (value.op == HostOp::Scratch && value.buffer >= function.scratch.size())
    return fail("there is no scratch buffer {0}", value.buffer);
  if (!hasArgument(value.op))
    return verifyUses(value.operands, defined);

  if (value.argument >= arguments.size())
    return fail("there is no argument {0}", value.argument);
  const auto *memref = std::get_if<MemRefSpec>(&arguments[value.argument].type);
  if ((value.op == HostOp::Scalar) == (memref != nullptr))
    return fail("'{0}' does not apply to argument {1}", getName(value.op),
                value.argument);
  if (memref && hasDimension(value.op) &&
      value.dimension >= memref->shape.size())
    return fail("argument {0} has no dimension {1}", value.argument,
                value.dimension);
  return Error::success();
}

Error verifyTensorMap(const TensorMapParameter &map, size_t defined) {
  size_t rank = map.extents.size();
  if (rank < 1 || rank > kMaxTensorMapRank)
    return fail("a tensor map has from 1 to {0} extents", kMaxTensorMapRank);
  if (map.box.size() != rank || map.strides.size() != rank - 1)
    return fail("a tensor map of rank {0} has {0} box extents and {1} strides",
                rank, rank - 1);
  if (llvm::any_of(map.box, [](uint32_t n) { return n < 1 || n > 256; }))
    return fail("box extents must be from 1 to 256");
  if (!llvm::is_contained({0U, 32U, 64U, 128U}, map.swizzle))
    return fail("the swizzle must be 0, 32, 64 or 128");
  if (map.rounds && map.element != ScalarType::F32)
    return fail("only a tensor map of f32 rounds");
  uint32_t rowBytes = map.box.front() * getByteSize(map.element);
  if (rowBytes % 16 != 0 || (map.swizzle != 0 && rowBytes > map.swizzle))
    return fail("a box row of {0} bytes must be a multiple of 16 bytes, and "
                "no wider than the swizzle",
                rowBytes);
  if (Error error = verifyUses(map.address, defined))
    return error;
  if (Error error = verifyUses(map.extents, defined))
    return error;
  return verifyUses(map.strides, defined);
}

Error verifyParameter(const Parameter &parameter, size_t defined) {
  const auto *value = std::get_if<ValueParameter>(&parameter);
  if (!value)
    return verifyTensorMap(std::get<TensorMapParameter>(parameter), defined);
  if (!llvm::is_contained({1U, 2U, 4U, 8U}, value->bytes))
    return fail("a value takes 1, 2, 4 or 8 bytes");
  return verifyUses(value->value, defined);
}

bool hasVolumeUpTo(const std::array<uint32_t, 3> &extents, uint64_t limit) {
  uint64_t volume = llvm::SaturatingMultiply<uint64_t>(
      uint64_t{extents[0]} * extents[1], extents[2]);
  return volume >= 1 && volume <= limit;
}

Error verifyFunction(const Function &function) {
  if (Error error = verifyEach("argument", function.arguments, verifyArgument))
    return error;
  size_t defined = 0;
  if (Error error =
          verifyEach("value", function.values, [&](const HostValue &value) {
            return verifyValue(value, defined++, function);
          }))
    return error;
  if (Error error =
          verifyEach("check", function.checks, [&](const Check &check) {
            return verifyUses(check.condition, defined);
          }))
    return error;
  if (Error error = verifyEach("scratch buffer", function.scratch,
                               [&](const ScratchBuffer &buffer) {
                                 return verifyUses(buffer.extents, defined);
                               }))
    return error;
  return verifyEach("launch", function.launches, [&](const Launch &launch) {
    if (launch.variants.empty())
      return fail("there is no variant");
    return verifyEach("variant", launch.variants, [&](const Variant &variant) {
      return verify(variant, defined);
    });
  });
}

} // namespace

std::string hashCubin(llvm::StringRef cubin) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(cubin)),
                     /*LowerCase=*/true);
}

Error verify(const Variant &variant, size_t valueCount) {
  if (variant.kernel.empty() || llvm::is_contained(variant.kernel, '\0'))
    return fail("the kernel has no valid name");
  if (!hasVolumeUpTo(variant.block, 1024))
    return fail("a block has from 1 to 1024 threads");
  if (!hasVolumeUpTo(variant.cluster, 16))
    return fail("a cluster has from 1 to 16 blocks");
  if (!llvm::isInt<32>(variant.sharedBytes))
    return fail("no GPU has {0} bytes of shared memory", variant.sharedBytes);
  if (Error error = verifyUses(variant.grid, valueCount))
    return withContext("grid", std::move(error));
  if (Error error = verifyEach("requirement", variant.requirements,
                               [&](const Requirement &requirement) {
                                 return verifyUses(requirement.condition,
                                                   valueCount);
                               }))
    return error;
  if (Error error = verifyEach("parameter", variant.parameters,
                               [&](const Parameter &parameter) {
                                 return verifyParameter(parameter, valueCount);
                               }))
    return error;
  size_t bytes = 0;
  for (const Parameter &parameter : variant.parameters)
    placeParameter(parameter, bytes);
  if (bytes > kMaxParameterBytes)
    return fail("the parameters take {0} bytes, but the limit is {1}", bytes,
                kMaxParameterBytes);
  return Error::success();
}

Error verify(const Manifest &manifest) {
  if (!Capability::parse(manifest.target))
    return fail("'{0}' is not a target", manifest.target);
  llvm::StringSet<> names;
  for (const Function &function : manifest.functions) {
    if (!names.insert(function.name).second)
      return fail("two functions are named '{0}'", function.name);
    if (Error error = verifyFunction(function))
      return withContext("function '" + function.name + "'", std::move(error));
  }
  return Error::success();
}

Error verifyCubin(const Manifest &manifest, llvm::StringRef cubin) {
  if (!manifest.cubinSha256)
    return cubin.empty() ? Error::success()
                         : fail("the manifest describes PTX, and no cubin");
  if (hashCubin(cubin) != *manifest.cubinSha256)
    return fail("the cubin does not match the SHA-256 in its manifest: it is "
                "damaged, or the two come from different compilations");
  return Error::success();
}

} // namespace gpuc::runtime
