//===- Report.cpp - What the compiler decided and got ---------------------===//

#include "Report.h"

#include "HostCode.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
namespace json = llvm::json;

static json::Value toJSON(Attribute attr) {
  return TypeSwitch<Attribute, json::Value>(attr)
      .Case([](BoolAttr truth) { return truth.getValue(); })
      .Case([](IntegerAttr number) { return number.getValue().trySExtValue(); })
      .Case([](StringAttr text) { return json::fixUTF8(text); })
      .Case([](LocationAttr loc) { return formatLocation(loc); })
      .Case([](ArrayAttr array) {
        json::Array result;
        for (Attribute element : array)
          result.push_back(toJSON(element));
        return result;
      })
      .Case([](DictionaryAttr dictionary) {
        json::Object result;
        for (NamedAttribute field : dictionary)
          result[json::fixUTF8(field.getName())] = toJSON(field.getValue());
        return result;
      })
      .Default([](Attribute) { return nullptr; });
}

json::Value gpuc::makeReport(ModuleOp module, const Assembly &assembly) {
  json::Array kernels;
  module.walk([&](pipe::DispatchOp dispatch) {
    json::Object kernel;
    if (auto decisions =
            dispatch->getAttrOfType<DictionaryAttr>(pipe::kReportAttr))
      kernel = std::move(*toJSON(decisions).getAsObject());
    kernel["name"] = dispatch.getKernel().str();
    kernel["function"] =
        dispatch->getParentOfType<func::FuncOp>().getName().str();
    kernel["threads"] = dispatch.getThreads();
    kernel["shared_bytes"] = dispatch.getSharedBytes();
    if (auto found = assembly.kernels.find(dispatch.getKernel());
        found != assembly.kernels.end()) {
      kernel["entry_registers"] = found->second.registers;
      kernel["spill_bytes"] = found->second.spillBytes;
      kernel["ptxas_messages"] = found->second.messages;
    }
    kernels.push_back(std::move(kernel));
  });
  json::Object report{{"kernels", std::move(kernels)}}, fusion;
  for (auto function : module.getOps<func::FuncOp>())
    if (Attribute groups = function->getAttr(kFusionReportAttr))
      fusion[json::fixUTF8(function.getName())] = toJSON(groups);
  if (!fusion.empty())
    report["fusion"] = std::move(fusion);
  return report;
}

LogicalResult gpuc::checkAssembly(ModuleOp module, const Assembly &assembly) {
  WalkResult result = module.walk([&](pipe::DispatchOp dispatch) -> WalkResult {
    auto found = assembly.kernels.find(dispatch.getKernel());
    if (found == assembly.kernels.end())
      return emitError(dispatch.getLoc(),
                       "ptxas did not report on this kernel");
    const KernelStatistics &statistics = found->second;
    for (const std::string &message : statistics.messages)
      emitWarning(dispatch.getLoc()) << "ptxas: " << message;
    if (statistics.spillBytes > 0)
      emitWarning(dispatch.getLoc())
          << "the kernel spills " << statistics.spillBytes
          << " bytes of registers in each thread; smaller tiles may be faster";

    // Roles share out what the CTA starts with. If that is less than they
    // expect, the one that asks for more waits for ever.
    unsigned expected =
        pipe::getMark(dispatch, pipe::kEntryRegistersAttr).value_or(0);
    if (statistics.registers < expected)
      return emitError(dispatch.getLoc())
             << "ptxas starts this kernel with " << statistics.registers
             << " registers, and its roles need " << expected;
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}
