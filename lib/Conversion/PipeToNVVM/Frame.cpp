//===- Frame.cpp - A kernel's function and roles --------------------------===//

#include "Frame.h"

#include "Cooperation.h"
#include "InlinePtx.h"
#include "TensorMemory.h"
#include "gpuc/Dialect/Pipe/Issuers.h"
#include "gpuc/Dialect/Pipe/Pairs.h"
#include "gpuc/Target/Registers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static constexpr StringLiteral sharedName = "gpuc_shared";
/// The longest period of a swizzle.
static constexpr unsigned sharedAlignment = 1024;
static constexpr unsigned tensorMapBytes = 128, tensorMapAlignment = 64;

Type lowering::getParameterType(Type type) {
  if (isa<pipe::TensorMapType>(type))
    return LLVM::LLVMPointerType::get(type.getContext());
  if (!tile::isElementType(type))
    return {};
  return IntegerType::get(type.getContext(), tile::getStorageBits(type));
}

/// The host function's name, made into an identifier that is unused so far.
static std::string getKernelName(tile::LaunchOp launch, ModuleOp kernels) {
  std::string stem = launch->getParentOfType<func::FuncOp>().getName().str();
  std::ranges::replace_if(stem, [](char c) { return !llvm::isAlnum(c); }, '_');
  // The suffix keeps clear of the names that PTX and LLVM give a meaning.
  stem = (stem.empty() || !llvm::isAlpha(stem.front()) ? "k" : "") + stem +
         (launch.getFallback() ? "_general" : "_kernel");
  std::string name = stem;
  for (unsigned number = 1; kernels.lookupSymbol(name); ++number)
    name = stem + std::to_string(number);
  return name;
}

static LLVM::LLVMFuncOp declareKernel(tile::LaunchOp launch, ModuleOp kernels,
                                      unsigned threads, bool fillsSm) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(launch.getLoc(), kernels.getBody());
  if (!kernels.lookupSymbol(sharedName))
    LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
        LLVM::Linkage::External, sharedName, Attribute(), sharedAlignment,
        static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));

  auto types =
      llvm::map_to_vector(launch.getArgs().getTypes(), getParameterType);
  auto function = LLVM::LLVMFuncOp::create(
      b, getKernelName(launch, kernels),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    b.getDenseI32ArrayAttr({static_cast<int32_t>(threads)}));
  // Without this ptxas leaves room for more CTAs, and ignores setmaxnreg.
  if (fillsSm)
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      b.getI32IntegerAttr(1));

  for (auto [index, type] : llvm::enumerate(launch.getArgs().getTypes())) {
    if (!isa<pipe::TensorMapType>(type))
      continue;
    function.setArgAttr(
        index, LLVM::LLVMDialect::getByValAttrName(),
        TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), tensorMapBytes)));
    function.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                        b.getI64IntegerAttr(tensorMapAlignment));
    function.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(),
                        b.getUnitAttr());
  }
  return function;
}

static void bindArguments(Emitter &b, tile::LaunchOp launch,
                          LLVM::LLVMFuncOp function) {
  // Each user reads the CTA's number anew. If the counters of all roles started
  // from one register, ptxas would keep them all in it, or spill them all.
  for (OpOperand &use :
       llvm::make_early_inc_range(launch.getCoordinates().front().getUses())) {
    ImplicitLocOpBuilder here(b.getLoc(), use.getOwner());
    use.set(arith::IndexCastUIOp::create(
        here, b.getIndexType(),
        NVVM::BlockIdXOp::create(here, b.getI32Type())));
  }
  for (auto [parameter, argument] :
       llvm::zip(launch.getParameters(), function.getArguments())) {
    Type type = parameter.getType();
    parameter.replaceAllUsesWith(
        isa<pipe::TensorMapType>(type)
            ? UnrealizedConversionCastOp::create(b, type, argument).getResult(0)
            : b.fromBits(argument, type));
  }
}

/// Emits a chain of branches that sends warps below `ends[i]` to `emit(i)`. No
/// warp that gets here is above `warps`.
static void branchOnWarp(Emitter &b, Value warp, unsigned warps,
                         ArrayRef<unsigned> ends,
                         function_ref<void(unsigned)> emit) {
  OpBuilder::InsertionGuard guard(b);
  for (auto [index, end] : llvm::enumerate(ends)) {
    if (end == warps)
      return emit(index);
    auto branch = scf::IfOp::create(
        b,
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, warp, b.i32(end)),
        /*withElseRegion=*/true);
    b.setInsertionPoint(branch.thenYield());
    emit(index);
    b.setInsertionPoint(branch.elseYield());
  }
}

namespace {
/// Roles that share warpgroups, and so a register limit.
struct Team {
  SmallVector<pipe::RoleOp> roles;
  unsigned registers = 0, endWarp = 0;
};
} // namespace

static SmallVector<Team> findTeams(tile::LaunchOp launch) {
  auto roles = llvm::to_vector(launch.getOps<pipe::RoleOp>());
  llvm::sort(roles, [](pipe::RoleOp a, pipe::RoleOp b) {
    return a.getFirstWarp() < b.getFirstWarp();
  });
  SmallVector<Team> teams;
  for (pipe::RoleOp role : roles) {
    if (teams.empty() || *role.getFirstWarp() >= teams.back().endWarp)
      teams.emplace_back();
    Team &team = teams.back();
    team.roles.push_back(role);
    team.registers = std::max(team.registers, role.getRegisters());
    team.endWarp =
        llvm::alignTo(*role.getFirstWarp() + role.getAllWarps(), warpsPerGroup);
  }
  return teams;
}

static void enterTeam(Emitter &b, const Team &team, unsigned entry, Value lane,
                      Value warp, const Channels &channels,
                      const TensorAllocation &allocation, Kernel &kernel) {
  if (team.registers != entry)
    NVVM::SetMaxRegisterOp::create(b, team.registers,
                                   team.registers > entry
                                       ? NVVM::SetMaxRegisterAction::increase
                                       : NVVM::SetMaxRegisterAction::decrease);
  auto ends = llvm::map_to_vector(team.roles, [](pipe::RoleOp role) {
    return *role.getFirstWarp() + role.getAllWarps();
  });
  branchOnWarp(b, warp, team.endWarp, ends, [&](unsigned index) {
    pipe::RoleOp role = team.roles[index];
    // Barrier 0 is the whole CTA's.
    unsigned first = 1;
    for (Operation *earlier : kernel.roles.keys())
      first += cast<pipe::RoleOp>(earlier).getInstances();
    Value barrier = b.i32(first),
          own = b.add(warp, -int64_t{*role.getFirstWarp()});
    Value group = arith::DivUIOp::create(b, own, b.i32(warpsPerGroup));
    if (role.getInstances() > 1) {
      barrier = b.add(barrier, group);
      own = arith::RemUIOp::create(b, own, b.i32(warpsPerGroup));
    }
    kernel.roles[role] = {role.getThreads(), barrier, lane, own, group};
    auto place = [&] {
      role->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
      channels.emitDrain(b, role, kernel);
    };
    if (kernel.isPaired && pipe::issuesMmas(role))
      onlyInEvenCta(b, [&] { b.inElectedThread(place); });
    else if (role.getThreads() == 1)
      b.inElectedThread(place);
    else
      place();
    allocation.leave(b, role, kernel);
    auto linger = [&] { channels.awaitPairReleases(b, role, kernel); };
    if (kernel.isPaired)
      role.getThreads() == 1 ? b.inElectedThread(linger) : linger();
  });
}

LLVM::LLVMFuncOp lowering::buildFrame(tile::LaunchOp launch, ModuleOp kernels,
                                      const Machine &machine,
                                      Channels &channels, Kernel &kernel,
                                      bool isDependent) {
  SmallVector<Team> teams = findTeams(launch);
  unsigned warps = teams.back().endWarp;
  LLVM::LLVMFuncOp function =
      declareKernel(launch, kernels, warps * threadsPerWarp, !channels.empty());

  Emitter b(launch.getLoc(), launch.getContext());
  Block *entry = function.addEntryBlock(b);
  b.setInsertionPointToStart(entry);
  channels.declareCursors(b);
  bindArguments(b, launch, function);
  kernel.shared = LLVM::AddressOfOp::create(
      b, kernels.lookupSymbol<LLVM::GlobalOp>(sharedName));
  kernel.scratch =
      b.advance(kernel.shared,
                pipe::getMark(launch, pipe::kScratchOffsetAttr).value_or(0));
  Value thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
  Value lane = arith::RemUIOp::create(b, thread, b.i32(threadsPerWarp));
  Value warp =
      b.makeUniform(arith::DivUIOp::create(b, thread, b.i32(threadsPerWarp)));

  TensorAllocation allocation(launch);
  kernel.isPaired = pipe::isPaired(launch);
  if (!channels.empty()) {
    b.when(b.equals(warp, 0), [&] {
      b.inElectedThread([&] {
        for (BlockArgument argument : function.getArguments())
          if (isa<LLVM::LLVMPointerType>(argument.getType()))
            emitTensorMapPrefetch(b, argument);
        channels.initializeBarriers(b, kernel);
      });
    });
    // A pair allocates together, so both CTAs must have started.
    if (channels.spanCluster())
      syncCluster(b);
    allocation.allocate(b, warp, kernel);
    if (!channels.spanCluster() || launch->hasAttr(pipe::kTensorColumnsAttr))
      NVVM::Barrier0Op::create(b);
  }
  kernel.tensor = allocation.getAddress(b, kernel);

  // What comes before this may overlap the stream's previous kernel, and must
  // not touch global memory.
  if (isDependent) {
    emitGridHandover(b);
    // The previous kernel may write during this one's life, which rules out
    // `ld.global.nc`: nothing keeps that behind the wait.
    launch.walk([](Operation *op) { op->removeAttr(pipe::kInvariantAttr); });
  }

  entry->getOperations().splice(entry->end(),
                                launch.getBody()->getOperations());
  b.setInsertionPointToEnd(entry);
  unsigned registers = entryRegisters(machine, warps / warpsPerGroup);
  branchOnWarp(
      b, warp, warps,
      llvm::map_to_vector(teams, [](const Team &team) { return team.endWarp; }),
      [&](unsigned index) {
        enterTeam(b, teams[index], registers, lane, warp, channels, allocation,
                  kernel);
      });

  LLVM::ReturnOp::create(b, ValueRange());

  b.setInsertionPoint(launch);
  auto dispatch = pipe::DispatchOp::create(
      b, function.getName(), launch.getGrid().front(), launch.getArgs(),
      warps * threadsPerWarp,
      pipe::getMark(launch, pipe::kSharedBytesAttr).value_or(0));
  if (Attribute report = launch->getAttr(pipe::kReportAttr))
    dispatch->setAttr(pipe::kReportAttr, report);
  if (kernel.isPaired)
    dispatch->setAttr(pipe::kPairedAttr, b.getUnitAttr());
  if (launch.getFallback())
    dispatch->setAttr("fallback", b.getUnitAttr());
  if (isDependent)
    dispatch->setAttr("awaits_prior_grid", b.getUnitAttr());
  if (llvm::any_of(
          teams, [&](const Team &team) { return team.registers != registers; }))
    pipe::setMark(dispatch, pipe::kEntryRegistersAttr, registers);
  launch.erase();
  return function;
}
