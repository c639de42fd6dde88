//===- Operands.cpp - The arguments of gpuc run ---------------------------===//

#include "Operands.h"

#include "Npy.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/StringExtras.h"

#include <cerrno>
#include <cmath>

namespace gpuc::tool {

using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using runtime::fail;
using runtime::MemRefSpec;
using runtime::ScalarType;

std::optional<std::vector<int64_t>> parseShape(StringRef text) {
  std::vector<int64_t> shape;
  if (text.empty())
    return shape;
  llvm::SmallVector<StringRef> extents;
  text.split(extents, 'x');
  for (StringRef extent : extents)
    if (extent.getAsInteger(10, shape.emplace_back()) || shape.back() < 0)
      return std::nullopt;
  return shape;
}

static std::optional<runtime::Argument> parseNumber(StringRef text) {
  text = text.trim();
  if (text == "true" || text == "false")
    return int64_t{text == "true"};
  text.consume_front("+");
  // A leading zero does not mean octal.
  unsigned radix = text.contains_insensitive("0x") ? 0 : 10;
  if (uint64_t value = 0; !text.getAsInteger(radix, value))
    return value;
  if (int64_t value = 0; !text.getAsInteger(radix, value) && value != 0)
    return value;
  double value = 0;
  errno = 0;
  if (text.empty() || !llvm::to_float(text, value) ||
      (errno == ERANGE && std::isinf(value)))
    return std::nullopt;
  return value;
}

bool isNumber(StringRef text) { return parseNumber(text).has_value(); }

Error Operands::addScalar(StringRef text, ScalarType type) {
  std::optional<runtime::Argument> number = parseNumber(text);
  if (!number)
    return fail("is '{0}', but must be a number ({1})", text.trim(),
                getName(type));
  arguments.push_back(*number);
  return runtime::encodeScalar(*number, type).takeError();
}

Error Operands::addArray(StringRef text, const MemRefSpec &spec) {
  if (isNumber(text))
    return fail("is a number, but must be an .npy file for a {0}",
                describe(spec));
  return add(text, [&](size_t, std::optional<ScalarType>) { return spec; });
}

Expected<const HostArray &>
Operands::addUntypedArray(StringRef text, std::optional<ScalarType> type) {
  auto getSpec = [&](size_t rank,
                     std::optional<ScalarType> inFile) -> Expected<MemRefSpec> {
    if (!type && !inFile)
      return fail("needs an element type in front, as in bf16:{0}", text);
    return MemRefSpec{.element = type ? *type : *inFile,
                      .shape = std::vector<runtime::StaticSize>(rank)};
  };
  if (Error error = add(text, getSpec))
    return error;
  return arrays.back();
}

Error Operands::add(StringRef text, GetSpec getSpec) {
  if (text.consume_front("out="))
    return addZeros(text, getSpec);
  if (!text.consume_front("inout=")) {
    files.protect(text);
    return addInput(text, getSpec);
  }
  StringRef input = text;
  StringRef output = text;
  if (size_t split = text.find(".npy:"); split != StringRef::npos) {
    input = text.take_front(split + StringRef(".npy").size());
    output = text.drop_front(input.size() + 1);
  }
  if (Error error = addInput(input, getSpec))
    return error;
  outputs.push_back({&arrays.back(), output.str()});
  return Error::success();
}

Error Operands::addInput(StringRef path, GetSpec getSpec) {
  auto inFile = [&](Error error) {
    return fail("comes from {0}, which {1}", getInputName(path),
                llvm::toString(std::move(error)));
  };
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return inFile(fail("cannot be read: {0}", buffer.getError().message()));
  Expected<NpyFile> file = NpyFile::parse((*buffer)->getBuffer());
  if (!file)
    return inFile(file.takeError());
  Expected<MemRefSpec> spec = getSpec(file->shape.size(), file->getType());
  if (!spec)
    return spec.takeError();
  if (Error error = allocate(*spec, file->shape))
    return error;
  if (Error error = file->copyTo(arrays.back()))
    return inFile(std::move(error));
  return Error::success();
}

Error Operands::addZeros(StringRef pathAndShape, GetSpec getSpec) {
  auto [path, extents] = pathAndShape.rsplit(':');
  std::optional<std::vector<int64_t>> shape = parseShape(extents);
  if (!shape)
    return fail("has the shape '{0}', but a shape is written like 64x32",
                extents);
  Expected<MemRefSpec> spec = getSpec(shape->size(), std::nullopt);
  if (!spec)
    return spec.takeError();
  if (shape->empty())
    for (runtime::StaticSize extent : spec->shape) {
      if (!extent)
        return fail("is a {0}, so it needs a shape: out={1}:SHAPE",
                    describe(*spec), path);
      shape->push_back(*extent);
    }
  if (Error error = allocate(*spec, std::move(*shape)))
    return error;
  outputs.push_back({&arrays.back(), path.str()});
  return Error::success();
}

Error Operands::allocate(const MemRefSpec &spec, std::vector<int64_t> shape) {
  Expected<HostArray> array = HostArray::create(spec, std::move(shape));
  if (!array)
    return array.takeError();
  arguments.emplace_back(arrays.emplace_back(std::move(*array)).getView());
  return Error::success();
}

Error Operands::openOutputs() {
  for (Output &output : outputs) {
    Expected<llvm::raw_ostream &> stream = files.open(output.path);
    if (!stream)
      return stream.takeError();
    output.stream = &*stream;
  }
  return Error::success();
}

Error Operands::writeOutputs() {
  for (const Output &output : outputs)
    writeNpy(*output.array, *output.stream);
  return files.commit();
}

} // namespace gpuc::tool
