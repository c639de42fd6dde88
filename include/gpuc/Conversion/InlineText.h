//===- InlineText.h - The program's own text in the PTX ---------*- C++ -*-===//

#ifndef GPUC_CONVERSION_INLINETEXT_H
#define GPUC_CONVERSION_INLINETEXT_H

#include "llvm/ADT/StringRef.h"

namespace gpuc {

/// The comment before each copy of the text of a `tile.inline_ptx`.
inline constexpr llvm::StringLiteral kInlineTextMark = "// tile.inline_ptx";

} // namespace gpuc

#endif // GPUC_CONVERSION_INLINETEXT_H
