//===- OperandParser.h - Operands and constant expressions ------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_OPERANDPARSER_H
#define GPUC_LIB_EMULATOR_OPERANDPARSER_H

#include "Lexer.h"
#include "Syntax.h"

namespace gpuc::emulator::syntax {

/// How deeply braces, brackets and parentheses may nest.
inline constexpr unsigned kMaxNesting = 64;

Operand parseOperand(Lexer &lexer);
/// A name, perhaps with an offset, or a constant.
Operand parseScalar(Lexer &lexer);
/// `(a, b)`
Operand parseList(Lexer &lexer);

} // namespace gpuc::emulator::syntax

#endif // GPUC_LIB_EMULATOR_OPERANDPARSER_H
