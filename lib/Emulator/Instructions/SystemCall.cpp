//===- SystemCall.cpp - vprintf and __assertfail --------------------------===//

#include "Instructions/SystemCall.h"

#include "Machine.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/MathExtras.h"

#include <cstdio>

namespace gpuc::emulator {

/// Gives zero after a bad access has been reported.
static uint64_t readScalar(const Site &site, uint64_t address, unsigned size) {
  uint64_t value = 0;
  if (Place place =
          locate(site, Space::Generic, address, size, size, Intent::Read))
    std::memcpy(&value, place.getData(), size);
  return value;
}

static std::string readString(const Site &site, uint64_t address) {
  if (address == 0)
    return "(null)";
  std::string text;
  while (auto c = static_cast<char>(readScalar(site, address++, 1)))
    text += c;
  return text;
}

namespace {

/// Formats as C's printf does, from arguments packed in the thread's memory.
class Formatter {
public:
  Formatter(const Site &site, uint64_t arguments)
      : site(site), next(arguments) {}

  std::string format(llvm::StringRef pattern);
  unsigned getNumArguments() const { return numArguments; }

private:
  uint64_t takeArgument(unsigned size);
  std::string takeNumber(llvm::StringRef &pattern);
  void convert(llvm::StringRef &pattern);

  const Site &site;
  uint64_t next;
  unsigned numArguments = 0;
  std::string text;
  llvm::raw_string_ostream os{text};
};

uint64_t Formatter::takeArgument(unsigned size) {
  ++numArguments;
  next = llvm::alignTo(next, size) + size;
  return readScalar(site, next - size, size);
}

/// A width or a precision, bounded so that the output is.
std::string Formatter::takeNumber(llvm::StringRef &pattern) {
  constexpr int kWidest = 4096;
  int number = 0;
  if (pattern.consume_front("*"))
    number = static_cast<int>(takeArgument(4));
  else if (pattern.consumeInteger(10, number))
    return "";
  return std::to_string(std::clamp(number, -kWidest, kWidest));
}

/// `pattern` starts just after a '%'. The host's printf sees only a conversion
/// that is rebuilt here to match the argument it is given.
void Formatter::convert(llvm::StringRef &pattern) {
  llvm::StringRef flags = pattern.take_while(
      [](char c) { return llvm::StringRef("-+ #0").contains(c); });
  pattern = pattern.drop_front(flags.size());
  std::string spec = "%" + flags.str() + takeNumber(pattern);
  if (pattern.consume_front("."))
    if (std::string precision = takeNumber(pattern);
        !precision.starts_with('-'))
      spec += "." + precision;
  llvm::StringRef length = pattern.take_while(
      [](char c) { return llvm::StringRef("hlzjt").contains(c); });
  pattern = pattern.drop_front(length.size());
  char kind = pattern.empty() ? '%' : pattern.front();
  pattern = pattern.substr(1);

  bool isInteger = llvm::StringRef("diouxX").contains(kind);
  if (isInteger && !length.empty() && length.front() != 'h')
    os << llvm::format((spec + "ll" + kind).c_str(),
                       static_cast<long long>(takeArgument(8)));
  else if (isInteger || kind == 'c')
    os << llvm::format(
        (spec + length.take_front(isInteger ? 2 : 0).str() + kind).c_str(),
        static_cast<int>(takeArgument(4)));
  else if (llvm::StringRef("eEfFgGaA").contains(kind))
    os << llvm::format((spec + kind).c_str(),
                       std::bit_cast<double>(takeArgument(8)));
  else if (kind == 's')
    os << llvm::format((spec + kind).c_str(),
                       readString(site, takeArgument(8)).c_str());
  else if (kind == 'p')
    os << llvm::format_hex(takeArgument(8), 0);
  else
    os << kind;
}

std::string Formatter::format(llvm::StringRef pattern) {
  while (!pattern.empty()) {
    auto [plain, rest] = pattern.split('%');
    os << plain;
    bool hasConversion = plain.size() != pattern.size();
    pattern = rest;
    if (hasConversion)
      convert(pattern);
  }
  return text;
}

} // namespace

static uint64_t print(const Site &site, llvm::ArrayRef<uint64_t> arguments) {
  Formatter formatter(site, arguments[1]);
  std::string text = formatter.format(readString(site, arguments[0]));
  if (const auto &sink = site.warp->device.options.print) {
    sink(text);
  } else {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  }
  return formatter.getNumArguments();
}

static uint64_t failAssertion(const Site &site,
                              llvm::ArrayRef<uint64_t> arguments) {
  site.warp->device.fail(ErrorKind::Trap, site,
                         "assertion failed at " +
                             readString(site, arguments[1]) + ":" +
                             std::to_string(arguments[2] & UINT32_MAX) + ": " +
                             readString(site, arguments[0]));
  return 0;
}

const SystemCall *findSystemCall(llvm::StringRef name) {
  static constexpr SystemCall kCalls[] = {{"vprintf", 2, print},
                                          {"__assertfail", 5, failAssertion}};
  for (const SystemCall &call : kCalls)
    if (call.name == name)
      return &call;
  return nullptr;
}

} // namespace gpuc::emulator
