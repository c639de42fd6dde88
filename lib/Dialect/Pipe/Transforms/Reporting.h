//===- Reporting.h - Additions to a launch's report -------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_PIPE_TRANSFORMS_REPORTING_H
#define GPUC_LIB_DIALECT_PIPE_TRANSFORMS_REPORTING_H

#include "gpuc/Dialect/Pipe/Pipe.h"

namespace gpuc::pipe {

inline void addToReport(tile::LaunchOp launch, llvm::StringRef key,
                        mlir::Attribute value) {
  mlir::NamedAttrList report(
      launch->getAttrOfType<mlir::DictionaryAttr>(kReportAttr));
  report.set(key, value);
  launch->setAttr(kReportAttr, report.getDictionary(launch.getContext()));
}

} // namespace gpuc::pipe

#endif // GPUC_LIB_DIALECT_PIPE_TRANSFORMS_REPORTING_H
