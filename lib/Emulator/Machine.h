//===- Machine.h - The state of a launch ------------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_MACHINE_H
#define GPUC_LIB_EMULATOR_MACHINE_H

#include "MBarrier.h"
#include "Warp.h"

#include <chrono>
#include <map>
#include <random>
#include <set>

namespace gpuc::emulator {

class Profiler;
class Recorder;

inline constexpr unsigned kWarpsPerWarpgroup = 4;

struct Geometry {
  /// Clusters are numbered with x fastest, and so are ranks within one.
  Dim3 getClusterId(uint64_t cluster) const;
  Dim3 getCtaId(uint64_t cluster, unsigned rank) const;

  /// In CTAs.
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  uint64_t numClusters;
  unsigned ctasPerCluster;
  unsigned threadsPerCta;
  unsigned warpsPerCta;
  uint32_t dynamicSharedBytes;
};

/// Splits `index` into coordinates within `extents`, x fastest.
Dim3 delinearize(uint64_t index, const Dim3 &extents);

/// One of a CTA's sixteen barriers.
struct NamedBarrier {
  /// What the warps of one use of the barrier share.
  struct Round {
    bool isComplete = false;
    /// In threads.
    uint32_t expected = 0;
    uint32_t arrived = 0;
    /// Bit i stands for warp i.
    uint32_t warps = 0;
    /// For `barrier.red`: the threads that took part, and those that said true.
    uint32_t voters = 0;
    uint32_t votes = 0;
    Clock clock;
  };

  /// Null while no warp has arrived.
  std::shared_ptr<Round> round;
};

/// Four warps, as wgmma and setmaxnreg see them.
struct Warpgroup {
  /// Reads shared memory for the wgmmas.
  Actors mmaAgent;
  /// The wgmma that some of the warps have reached, if any.
  std::shared_ptr<struct PendingMma> mma;
  /// The `setmaxnreg` instructions that any of the warps has executed.
  std::vector<uint32_t> registerChanges;
};

struct Cta {
  Cta(Cluster &cluster, unsigned rank);

  /// The shared address of an Operand::Kind::SharedOffset.
  uint64_t getSharedAddress(uint64_t offset) const {
    return (rank << kRankShift) + shared.base + offset;
  }
  /// Notes an access to the CTA's memory by a peer or by an agent, which must
  /// fall within the CTA's life.
  void noteVisit(const Accessor &accessor);
  /// Called after the site's lanes have exited.
  void noteExit(const Site &site);
  /// Completes the barrier's round if no more warps are due.
  void checkBarrier(NamedBarrier &barrier);

  Cluster &cluster;
  const unsigned rank;
  const Dim3 id;
  std::vector<std::unique_ptr<Warp>> warps;
  std::vector<Warpgroup> warpgroups;
  unsigned liveWarps;
  uint64_t steps = 0;

  Region shared;
  /// Shared memory for CUDA's own libraries; empty until they ask where it is.
  Region reserved;
  /// By address.
  std::map<uint64_t, MBarrier> mbarriers;
  std::array<NamedBarrier, 16> barriers;
  /// Registers per lane that `setmaxnreg.dec` has returned, summed over warps.
  uint32_t freeRegisters = 0;
  /// The tensor maps in global memory as the CTA last acquired them.
  std::map<uint64_t, TensorMapBytes> acquiredTensorMaps;
  /// Null until a tcgen05 instruction needs it.
  std::shared_ptr<class TensorMemory> tensorMemory;
  /// Whether a thread has seen `clusterlaunchcontrol.try_cancel` fail.
  bool hasFailedToCancel = false;

  /// All that the exited threads did and knew.
  Clock exited;
  /// Each runs when the last thread exits, and is given that exit.
  std::vector<std::function<void(const Site &)>> exitChecks;

private:
  void finish(const Site &site);

  /// The last visit by each set of actors.
  llvm::DenseMap<std::pair<unsigned, LaneMask>, Access> visits;
  Access lastVisit;
};

struct Cluster {
  Cluster(Device &device, uint32_t index);

  /// A new agent, or a new block of 32.
  Actors addAgent(const Site &site);
  uint16_t addAgentBlock(const Site &site);

  /// Runs `complete` later: at a random time, or when no warp can run. The
  /// order of completions is random too.
  void defer(llvm::unique_function<void()> complete);
  /// Completes the phase of the cluster's barrier if no more threads are due.
  void checkBarrier();

  /// Gives each warp a turn, and completes what is due.
  void runRound();
  bool isFinished() const { return liveCtas == 0 && deferred.empty(); }
  /// These hold if they hold for each warp, and nothing is in flight.
  bool isIdle() const { return idleAt == getProgress(); }
  bool isStuck() const { return stuckAt == getProgress(); }
  bool waitsOnGlobalMemory() const;
  std::string describeState() const;

  Device &device;
  /// Its place in the grid.
  const uint32_t index;
  std::vector<std::unique_ptr<Cta>> ctas;
  unsigned liveCtas = 0;
  /// Counts changes to shared memory and to mbarriers.
  uint64_t progress = 0;
  LocalHandoffs handoffs;
  /// What `barrier.cluster` has gathered, and what its last phase conveys.
  Clock barrierGathering;
  Clock barrierCompleted;
  /// Null unless the timing model will replay the cluster.
  Recorder *recorder = nullptr;

private:
  struct Deferred {
    uint64_t dueRound;
    llvm::unique_function<void()> complete;
  };
  /// A warp, and how eagerly it runs.
  struct Turn {
    Warp *warp;
    unsigned pace;
  };

  void completeDeferred(size_t which);
  bool runTurn(const Turn &turn);
  bool areWarpsIdle();
  uint64_t getProgress() const;

  std::vector<Turn> turns;
  std::vector<Deferred> deferred;
  uint64_t round = 0;
  bool wasBusy = false;
  /// The count of progress when the cluster was last seen idle, or stuck.
  std::optional<uint64_t> idleAt;
  std::optional<uint64_t> stuckAt;
  unsigned nextBlock;
  Actors lastAgent;
};

struct Device {
  Device(const Program &program, const Kernel &kernel, const Geometry &geometry,
         const Launch &launch, const Options &options);

  llvm::Expected<Statistics> run();

  /// Stops the launch. Only the first failure is kept.
  void fail(ErrorKind kind, const Site &site, const llvm::Twine &message);
  /// `report` names its own warps. It is located at `pc`, if that is given.
  void fail(ErrorKind kind, std::optional<uint32_t> pc,
            const std::string &report);
  bool hasFailed() const { return static_cast<bool>(error); }
  /// Keeps an ErrorKind::Access for later, in case no race explains it.
  void suspect(uint32_t pc, const std::string &report);
  bool isSuspicious() const { return static_cast<bool>(suspicion); }

  /// Lists the instruction's form with these modes, and not without. `key`
  /// tells the modes of one form apart, so that `describe` runs once for each.
  void noteModes(const Instruction &instruction, uint32_t key,
                 llvm::function_ref<std::string()> describe);
  /// The most CTAs on one SM, if each thread has this many registers.
  uint64_t getCtasPerSm(uint32_t registers) const;
  /// Takes a cluster that has not started out of the grid.
  std::optional<uint32_t> claimCluster();
  /// Less than `bound`, and a function of the seed alone.
  uint32_t random(uint32_t bound) { return generator() % bound; }

  const Program &program;
  const Kernel &kernel;
  const Geometry geometry;
  const Options &options;
  /// The most registers that a thread can have at entry.
  const uint32_t entryRegisters;

  DeviceMemory memory;
  Handoffs handoffs;
  /// Tensor maps in global memory that a CTA has edited and not yet released.
  std::map<uint64_t, const Cta *> editedTensorMaps;
  /// Counts changes to global memory.
  uint64_t progress = 0;
  uint64_t steps = 0;
  /// Time passes with each step, and in `nanosleep`.
  uint64_t nanosecondsSlept = 0;
  std::vector<uint8_t> executedForms;
  /// Null unless a profile is wanted.
  Profiler *profiler = nullptr;

private:
  uint64_t getCapacity() const;
  bool admitCluster();
  void retireClusters();
  void reportDeadlock(llvm::ArrayRef<std::unique_ptr<Cluster>> clusters);
  void handleIdleness();
  void checkInterrupt();
  Statistics getStatistics() const;

  std::mt19937_64 generator;
  std::vector<std::unique_ptr<Cluster>> resident;
  uint64_t nextCluster = 0;
  uint64_t stepsAtLastAdmission = 0;
  /// Since when every cluster has been waiting for global memory to change.
  std::optional<uint64_t> progressWhenIdle;
  uint64_t stepsWhenIdle = 0;
  FirstError error;
  FirstError suspicion;
  uint64_t suspicionDeadline = UINT64_MAX;
  std::chrono::steady_clock::time_point nextInterruptCheck;
  llvm::DenseMap<std::pair<uint32_t, uint32_t>, std::string> modes;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_MACHINE_H
