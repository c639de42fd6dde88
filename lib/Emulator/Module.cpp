//===- Module.cpp - Parsing and launching ---------------------------------===//

#include "Machine.h"
#include "Profile/Profiler.h"
#include "Report.h"

#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {

char EmulatorError::ID;

void EmulatorError::log(llvm::raw_ostream &os) const { os << text; }

std::error_code EmulatorError::convertToErrorCode() const {
  return llvm::inconvertibleErrorCode();
}

llvm::Expected<Module> Module::parse(llvm::StringRef ptx,
                                     llvm::StringRef fileName) {
  auto program = std::make_shared<Program>();
  program->source = {fileName.str(), ptx.str()};
  if (llvm::Error error = buildProgram(*program))
    return error;
  return Module(std::move(program));
}

llvm::ArrayRef<Entry> Module::getEntries() const { return program->entries; }

const Entry *Module::findEntry(llvm::StringRef name) const {
  for (const Entry &entry : program->entries)
    if (entry.name == name)
      return &entry;
  return nullptr;
}

static uint64_t getVolume(const Dim3 &extents) {
  return llvm::SaturatingMultiply(uint64_t{extents[0]} * extents[1],
                                  uint64_t{extents[2]});
}

/// Returns what is wrong with the launch, or nothing.
static std::string findLaunchProblem(const Entry &entry, const Kernel &kernel,
                                     const Launch &launch,
                                     const Dim3 &cluster) {
  constexpr Dim3 kLargestGrid = {INT32_MAX, 65535, 65535};
  constexpr Dim3 kLargestBlock = {1024, 1024, 64};
  constexpr uint64_t kMostThreads = 1024;
  constexpr uint64_t kLargestCluster = 16;
  constexpr uint64_t kMostRegisters = 65536;
  for (unsigned axis = 0; axis < cluster.size(); ++axis) {
    if (launch.grid[axis] == 0 || launch.grid[axis] > kLargestGrid[axis])
      return "the grid " + describe(launch.grid) +
             " is not within (1, 1, 1) to " + describe(kLargestGrid);
    if (launch.block[axis] == 0 || launch.block[axis] > kLargestBlock[axis])
      return "the block " + describe(launch.block) +
             " is not within (1, 1, 1) to " + describe(kLargestBlock);
    if (cluster[axis] == 0 || launch.grid[axis] % cluster[axis] != 0)
      return "the cluster " + describe(cluster) + " does not divide the grid " +
             describe(launch.grid);
  }

  uint64_t threads = getVolume(launch.block);
  uint64_t mostThreads =
      std::min(kMostThreads,
               kernel.maxBlock ? getVolume(*kernel.maxBlock) : kMostThreads);
  if (threads > mostThreads)
    return "a block of " + countOf(threads, "thread") +
           " exceeds the limit of " + std::to_string(mostThreads);
  if (entry.requiredBlock && *entry.requiredBlock != launch.block)
    return ".reqntid requires the block " + describe(*entry.requiredBlock) +
           ", not " + describe(launch.block);
  if (entry.requiredCluster && *entry.requiredCluster != cluster)
    return ".reqnctapercluster requires the cluster " +
           describe(*entry.requiredCluster) + ", not " + describe(cluster);
  uint64_t mostCtas =
      kernel.maxClusterRank != 0
          ? std::min<uint64_t>(kernel.maxClusterRank, kLargestCluster)
          : kLargestCluster;
  if (getVolume(cluster) > mostCtas)
    return "the cluster " + describe(cluster) + " exceeds the limit of " +
           countOf(mostCtas, "CTA");
  if (getVolume(launch.grid) > UINT32_MAX)
    return "the grid " + describe(launch.grid) + " is too large to emulate";

  uint64_t shared =
      uint64_t{kernel.dynamicSharedOffset} + launch.dynamicSharedBytes;
  if (shared > kMaxSharedBytes)
    return countOf(shared, "byte") + " of shared memory exceed the limit of " +
           std::to_string(kMaxSharedBytes);
  // `.maxnreg` is only a bound, unless `setmaxnreg` makes ptxas use all of it.
  if (llvm::alignTo(threads, kWarpSize) * kernel.maxRegisters >
          kMostRegisters &&
      kernel.dividesRegisters())
    return countOf(threads, "thread") + " of " +
           countOf(kernel.maxRegisters, "register") +
           " oversubscribe the register file";
  if (launch.parameters.size() != entry.parameterBytes)
    return "its parameters take " + countOf(entry.parameterBytes, "byte") +
           ", not " + std::to_string(launch.parameters.size());
  return "";
}

llvm::Expected<Statistics> Module::launch(const Launch &launch,
                                          const Options &options) const {
  auto refuse = [&](const std::string &reason) {
    return llvm::make_error<EmulatorError>(
        ErrorKind::InvalidLaunch, program->source.name + ": cannot launch '" +
                                      launch.entry + "': " + reason);
  };
  const Entry *entry = findEntry(launch.entry);
  if (!entry) {
    std::string names;
    for (const Entry &other : program->entries)
      names += (names.empty() ? "; there is '" : ", '") + other.name + "'";
    return refuse("there is no such entry" + names);
  }
  const Kernel &kernel = program->kernels[entry - program->entries.data()];
  if (kernel.error)
    return kernel.error.toError();

  Dim3 cluster = getVolume(launch.cluster) == 1
                     ? entry->requiredCluster.value_or(launch.cluster)
                     : launch.cluster;
  std::string problem = findLaunchProblem(*entry, kernel, launch, cluster);
  if (!problem.empty())
    return refuse(problem);

  auto threads = static_cast<unsigned>(getVolume(launch.block));
  Geometry geometry{.grid = launch.grid,
                    .block = launch.block,
                    .cluster = cluster,
                    .numClusters = getVolume(launch.grid) / getVolume(cluster),
                    .ctasPerCluster = static_cast<unsigned>(getVolume(cluster)),
                    .threadsPerCta = threads,
                    .warpsPerCta = llvm::divideCeil(threads, kWarpSize),
                    .dynamicSharedBytes = launch.dynamicSharedBytes};
  Device device(*program, kernel, geometry, launch, options);
  if (!options.profiles)
    return device.run();
  Profiler profiler(device);
  device.profiler = &profiler;
  llvm::Expected<Statistics> statistics = device.run();
  if (statistics)
    options.profiles->push_back(profiler.finish());
  return statistics;
}

} // namespace gpuc::emulator
