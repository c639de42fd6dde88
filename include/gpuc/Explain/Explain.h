//===- Explain.h - Show what the compiler decided ---------------*- C++ -*-===//
//
// All of this works from a manifest, so it needs no MLIR and serves a saved
// kernel too. A manifest may come from another version of the compiler: a key
// that is absent is left out, and one that is unknown is shown as it is.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_EXPLAIN_EXPLAIN_H
#define GPUC_EXPLAIN_EXPLAIN_H

#include "gpuc/Layout/Layout.h"
#include "gpuc/Runtime/Manifest.h"

namespace gpuc::explain {

enum class Format : uint8_t { Text, JSON, SVG };

/// Describes the kernels of the function or kernel `entry`, or all if it is
/// empty. As SVG, this is a timeline of each pipelined loop.
llvm::Error explainKernels(const runtime::Manifest &manifest,
                           llvm::StringRef entry, Format format,
                           llvm::raw_ostream &os);

/// Draws the layouts of the tiles on one line of the source. The manifest must
/// have been compiled with `reportLayouts`.
llvm::Error explainLine(const runtime::Manifest &manifest,
                        llvm::StringRef entry, unsigned line, Format format,
                        llvm::raw_ostream &os);

/// Draws one layout. A shared layout needs `elementBits`, and has its bank
/// conflicts counted for moves to or from each register layout of `accesses`.
llvm::Error explainLayout(const Layout &layout, unsigned elementBits,
                          llvm::ArrayRef<Layout> accesses, Format format,
                          llvm::raw_ostream &os);

/// Reads what `Layout::print` writes, with or without `#tile.layout<>` round
/// it. An error names the column.
llvm::Expected<Layout> parseLayout(llvm::StringRef text);

} // namespace gpuc::explain

#endif // GPUC_EXPLAIN_EXPLAIN_H
