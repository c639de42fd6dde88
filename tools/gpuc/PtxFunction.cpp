//===- PtxFunction.cpp - Call PTX that has no manifest --------------------===//

#include "PtxFunction.h"

#include "Commands.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace gpuc::tool {
namespace {

namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using namespace runtime;

cl::opt<std::string> gridText("grid", cl::value_desc("x,y,z"),
                              cl::desc("For PTX: the blocks (default: 1)"),
                              cl::sub(getRunCommand()));
cl::opt<std::string>
    blockText("block", cl::value_desc("x,y,z"),
              cl::desc("For PTX: a block's threads (default: its .reqntid)"),
              cl::sub(getRunCommand()));
cl::opt<std::string> clusterText(
    "cluster", cl::value_desc("x,y,z"),
    cl::desc("For PTX: a cluster's blocks (default: as it requires, or 1)"),
    cl::sub(getRunCommand()));
cl::opt<unsigned> sharedBytes("shared-bytes", cl::value_desc("n"),
                              cl::desc("For PTX: dynamic shared memory"),
                              cl::sub(getRunCommand()));

/// Leaves `extents` alone if the option was not given.
Error parseExtents(const cl::opt<std::string> &option,
                   emulator::Dim3 &extents) {
  if (option.getNumOccurrences() == 0)
    return Error::success();
  extents = {1, 1, 1};
  llvm::SmallVector<StringRef> parts;
  StringRef(option).split(parts, StringRef(option).contains('x') ? 'x' : ',');
  for (auto [axis, part] : llvm::enumerate(parts))
    if (axis >= extents.size() || part.trim().getAsInteger(10, extents[axis]) ||
        extents[axis] == 0)
      return fail("--{0} takes up to three positive integers, such as 4,2,1, "
                  "not '{1}'",
                  option.ArgStr, option.getValue());
  return Error::success();
}

class Builder {
public:
  Builder(const emulator::Entry &entry, Operands &operands)
      : entry(entry), operands(operands), function{.name = entry.name},
        variant{.kernel = entry.name, .sharedBytes = sharedBytes} {}

  Error addOperand(StringRef text, StringRef name);
  Expected<Function> finish();

private:
  ValueId add(HostValue value) {
    function.values.push_back(std::move(value));
    return function.values.size() - 1;
  }
  ValueId constant(int64_t value) { return add({.constant = value}); }
  /// Declares an argument, and returns the value that `op` takes of it.
  ValueId declare(ArgumentSpec spec, HostOp op) {
    auto index = static_cast<unsigned>(function.arguments.size());
    function.arguments.push_back(std::move(spec));
    return add({.op = op, .argument = index});
  }
  Error addTensorMap(const HostArray &array, ValueId address, StringRef text);

  const emulator::Entry &entry;
  Operands &operands;
  Function function;
  Variant variant;
};

Error Builder::addOperand(StringRef text, StringRef name) {
  if (text == "null") {
    variant.parameters.emplace_back(ValueParameter{constant(0)});
    return Error::success();
  }
  std::optional<ScalarType> type = parseScalarType(text.split(':').first);
  if (type)
    text = text.split(':').second;

  if (isNumber(text)) {
    if (!type)
      return fail("needs a type in front, as in i32:{0}", text.trim());
    ValueId value = declare({name.str(), *type}, HostOp::Scalar);
    value = add(
        {.op = HostOp::ExtU, .operands = {value}, .bits = getBitWidth(*type)});
    variant.parameters.emplace_back(ValueParameter{value, getByteSize(*type)});
    return operands.addScalar(text, *type);
  }

  auto [file, map] = text.rsplit("@box=");
  Expected<const HostArray &> array = operands.addUntypedArray(file, type);
  if (!array)
    return array.takeError();
  MemRefSpec spec{.element = array->getElementType(),
                  .shape = std::vector<StaticSize>(array->getShape().size()),
                  .read = true,
                  .written = Operands::isOutput(file)};
  ValueId address = declare({name.str(), std::move(spec)}, HostOp::Address);
  if (file != text)
    return addTensorMap(*array, address, map);
  variant.parameters.emplace_back(ValueParameter{address});
  return Error::success();
}

Error Builder::addTensorMap(const HostArray &array, ValueId address,
                            StringRef text) {
  TensorMapParameter map{.element = array.getElementType(), .address = address};
  auto [boxText, swizzle] = text.split(",swizzle=");
  std::optional<std::vector<int64_t>> box = parseShape(boxText);
  if (!box || (boxText != text && swizzle.getAsInteger(10, map.swizzle)))
    return fail("ends in '@box={0}', but a tensor map is written like "
                "@box=128x64,swizzle=128",
                text);
  size_t rank = array.getShape().size();
  if (box->size() != rank)
    return fail("has rank {0}, but its box has rank {1}", rank, box->size());
  for (size_t i = rank; i-- > 0;) {
    map.extents.push_back(constant(array.getShape()[i]));
    map.box.push_back(std::min<int64_t>((*box)[i], UINT32_MAX));
    if (i + 1 != rank)
      map.strides.push_back(
          constant(array.getStrides()[i] * getByteSize(map.element)));
  }
  variant.parameters.emplace_back(std::move(map));
  return Error::success();
}

Expected<Function> Builder::finish() {
  if (!entry.requiredBlock && blockText.getNumOccurrences() == 0)
    return fail("kernel '{0}' has no .reqntid, so it needs --block",
                entry.name);
  emulator::Dim3 grid = {1, 1, 1};
  variant.block = entry.requiredBlock.value_or(grid);
  variant.cluster = entry.requiredCluster.value_or(grid);
  for (auto [option, extents] :
       {std::pair(&gridText, &grid), std::pair(&blockText, &variant.block),
        std::pair(&clusterText, &variant.cluster)})
    if (Error error = parseExtents(*option, *extents))
      return error;
  llvm::transform(grid, variant.grid.begin(),
                  [&](uint32_t blocks) { return constant(blocks); });
  if (Error error = verify(variant, function.values.size()))
    return withContext(entry.name, std::move(error));
  function.launches.push_back({{std::move(variant)}});
  return std::move(function);
}

} // namespace

Error refusePtxOptions() {
  return refuseOptions({&gridText, &blockText, &clusterText, &sharedBytes},
                       "applies only to a .ptx file");
}

Expected<Function> buildPtxFunction(const emulator::Entry &entry,
                                    llvm::ArrayRef<std::string> texts,
                                    Operands &operands) {
  if (texts.size() != entry.parameters.size())
    return fail("kernel '{0}' takes {1} parameters, but got {2}", entry.name,
                entry.parameters.size(), texts.size());
  Builder builder(entry, operands);
  for (auto [text, parameter] : llvm::zip_equal(texts, entry.parameters))
    if (Error error = builder.addOperand(text, parameter.name))
      return fail("{0}: argument '{1}' {2}", entry.name, parameter.name,
                  llvm::toString(std::move(error)));
  return builder.finish();
}

} // namespace gpuc::tool
