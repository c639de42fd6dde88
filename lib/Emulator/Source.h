//===- Source.h - PTX text, and errors located in it ------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_SOURCE_H
#define GPUC_LIB_EMULATOR_SOURCE_H

#include "gpuc/Emulator/Emulator.h"

#include "llvm/ADT/Twine.h"

namespace gpuc::emulator {

/// The first error of a phase. Later ones are usually its echoes.
class FirstError {
public:
  void set(ErrorKind newKind, std::string newText) {
    if (kind)
      return;
    kind = newKind;
    text = std::move(newText);
  }
  explicit operator bool() const { return kind.has_value(); }
  bool is(ErrorKind other) const { return kind == other; }
  llvm::Error toError() const {
    if (!kind)
      return llvm::Error::success();
    return llvm::make_error<EmulatorError>(*kind, text);
  }

private:
  std::optional<ErrorKind> kind;
  std::string text;
};

/// A position is a pointer into `text`.
struct Source {
  std::string name;
  std::string text;

  /// Counted from 1.
  unsigned getLine(const char *position) const;
  /// "name:line"
  std::string describeLine(const char *position) const;
  /// The text from `position` to the end of its statement or line, shortened.
  std::string quote(const char *position) const;
  /// "name:line:column: message", and the line below it.
  std::string annotate(const char *position, const llvm::Twine &message) const;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_SOURCE_H
