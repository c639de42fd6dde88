//===- Report.h - The compiler's report, read from a manifest ---*- C++ -*-===//
//
// Reading never fails. A value of the wrong type counts as absent, numbers are
// from 0 to 2^31, and strings are printable.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EXPLAIN_REPORT_H
#define GPUC_LIB_EXPLAIN_REPORT_H

#include "gpuc/Runtime/Manifest.h"

#include "llvm/ADT/StringSet.h"

namespace gpuc::explain {

/// A place in the source.
struct Place {
  /// "line 12", or the whole location if it is in another file.
  std::string name;
  /// The start of that line, if the manifest has it.
  std::string code;
  unsigned line = 0;

  /// Both the name and the code.
  std::string quote() const { return code.empty() ? name : name + ": " + code; }
};

/// Turns `file:line:col` into places.
class Source {
public:
  explicit Source(const runtime::Manifest &manifest);
  Place find(llvm::StringRef location) const;

private:
  llvm::StringRef name;
  llvm::SmallVector<llvm::StringRef, 0> lines;
};

/// A key that this version does not know, with a line for each of its items.
struct Extra {
  std::string name;
  std::vector<std::string> lines;
};

/// One object of the report, which remembers the keys that were read.
class Fields {
public:
  Fields(const llvm::json::Value &value, const Source &source)
      : object(value.getAsObject()), source(source) {}

  const llvm::json::Value &get(llvm::StringRef key);
  std::optional<int64_t> number(llvm::StringRef key);
  std::string text(llvm::StringRef key);
  std::vector<std::string> texts(llvm::StringRef key);
  std::vector<Fields> objects(llvm::StringRef key);
  Place place();
  /// The names of a list of places.
  std::vector<std::string> places(llvm::StringRef key);
  /// Reads the keys that have not been read, in order.
  std::vector<Extra> rest();
  /// The same as one line.
  std::string restAsText();

private:
  std::string describe(const llvm::json::Value &value) const;

  const llvm::json::Object *object;
  const Source &source;
  llvm::StringSet<> seen;
};

/// A node keeps `unit` busy from `offset` cycles after its start.
struct Use {
  std::string unit;
  int64_t offset, cycles;
};

struct Node {
  std::string name, role;
  Place place;
  /// The warpgroups that take turns to run it, evenly spread over an interval.
  int64_t copies;
  int64_t start, issue;
  std::vector<Use> uses;
};

struct Loop {
  Place place;
  std::string schedule, limit, reason;
  /// 0 if it is unknown.
  int64_t interval, copies;
  std::optional<int64_t> lowerBound, tensorCycles, stages, registers,
      registerBudget;
  /// By start.
  std::vector<Node> nodes;
  std::vector<Extra> extras;

  bool isPipelined() const { return interval > 0 && schedule != "sequential"; }

  /// When copy number `copy` of `node` starts in the first iteration.
  int64_t getStart(const Node &node, int64_t copy) const {
    return node.start + copy * interval / node.copies;
  }
};

struct Role {
  std::string name;
  std::optional<int64_t> warps, registers;
  std::string remarks;
};

struct Ring {
  Place place;
  int64_t depth, slotBytes;
  /// What else takes the same memory at other times.
  std::vector<std::string> sharers;
  /// Of a slot, if it is in tensor memory.
  std::optional<int64_t> columns;
  std::string remarks;
};

/// A way to spread the tiles over warpgroups that the compiler considered.
struct Split {
  std::string warpgroups, reason;
  std::optional<int64_t> interval;
  bool chosen;
};

struct Fallback {
  Place place;
  std::string reason;
};

struct Kernel {
  std::string name, function, variant;
  int64_t launch, threads, cluster, sharedBytes;
  /// Absent if ptxas did not run.
  std::optional<int64_t> registers, spillBytes;
  std::vector<std::string> requirements, messages, feedback;
  /// If these do not hold too, it is launched without clusters.
  std::vector<std::string> clusterRequirements;
  std::vector<Role> roles;
  std::vector<Ring> rings;
  std::vector<Split> splits;
  std::vector<Fallback> fallbacks;
  std::vector<Loop> loops;
  std::vector<Extra> extras;
  /// An earlier variant of the launch whose loops are the same, or "".
  std::string sameLoopsAs;
};

/// The report of each kernel that `entry` selects, in the order of launching,
/// joined with what the manifest says of it.
llvm::Expected<llvm::json::Array>
selectKernels(const runtime::Manifest &manifest, llvm::StringRef entry);

/// Reads the result of `selectKernels`.
std::vector<Kernel> readKernels(const llvm::json::Array &kernels,
                                const Source &source);

/// The groups of each function on tensors that `entry` selects.
llvm::json::Object selectFusion(const runtime::Manifest &manifest,
                                llvm::StringRef entry);
void printFusion(const runtime::Manifest &manifest, llvm::StringRef entry,
                 llvm::raw_ostream &os);

void printSummary(llvm::ArrayRef<Kernel> kernels, llvm::raw_ostream &os);
void drawTimelines(llvm::ArrayRef<Kernel> kernels, llvm::raw_ostream &os);

} // namespace gpuc::explain

#endif // GPUC_LIB_EXPLAIN_REPORT_H
