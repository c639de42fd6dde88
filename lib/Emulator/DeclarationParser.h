//===- DeclarationParser.h - Registers and variables ------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_DECLARATIONPARSER_H
#define GPUC_LIB_EMULATOR_DECLARATIONPARSER_H

#include "Lexer.h"
#include "Syntax.h"

namespace gpuc::emulator::syntax {

/// The space that a directive declares in. Space::Generic stands for `.reg`.
std::optional<Space> getDeclaredSpace(llvm::StringRef directive);

/// Parses all that comes before the first name of a declaration.
Symbol parseSymbolType(Lexer &lexer);
/// Completes such a `symbol` with a name, extents and initial values.
Symbol parseDeclarator(Lexer &lexer, Symbol symbol);

/// An integer of 32 bits. `what` completes "expected ...".
uint32_t parseCount(Lexer &lexer, const char *what);
void skipParenthesised(Lexer &lexer, llvm::StringRef open,
                       llvm::StringRef close);

} // namespace gpuc::emulator::syntax

#endif // GPUC_LIB_EMULATOR_DECLARATIONPARSER_H
