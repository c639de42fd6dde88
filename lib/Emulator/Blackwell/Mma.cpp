//===- Mma.cpp - tcgen05.mma ----------------------------------------------===//
//
// Each CTA of the group supplies some rows of A and some columns of B, and gets
// its rows of D. So it computes one *part* of D for each CTA's share of B. The
// parts lie side by side, but for a pair with M = 128, where each takes half of
// the lanes.
//
//===----------------------------------------------------------------------===//

#include "InstructionSet.h"
#include "Padding.h"
#include "Product.h"
#include "Profile/Profiler.h"
#include "Report.h"
#include "TensorMemory.h"

namespace gpuc::emulator {
namespace {

using Multiplicand = InstructionDescriptor::Multiplicand;

/// An MMA with its operands read.
struct IssuedMma {
  unsigned getRows() const { return mma.m / form.groupSize; }
  unsigned getPartColumns() const { return mma.n / form.groupSize; }
  bool stacksParts() const {
    return form.groupSize == 2 && getRows() != kTensorLanes;
  }
  /// Whether it uses only 16 lanes of each quarter.
  bool skipsLanes() const { return mma.m < kTensorLanes; }
  /// The lane of a row of D, and of A if that is in tensor memory.
  unsigned getLane(unsigned part, unsigned row) const {
    if (skipsLanes())
      return d.lane + row % kBandLanes + row / kBandLanes * kWarpSize;
    return stacksParts() ? part * getRows() + row : row;
  }

  void checkLanes(const TensorIssue &issue) const;
  void checkAccesses(const TensorIssue &issue) const;
  void noteModes(const TensorIssue &issue, uint32_t descriptor) const;

  std::vector<ScaledRow> readShared(const Accessor &reader, Cta &cta,
                                    const SharedMatrix &matrix,
                                    const Multiplicand &operand,
                                    unsigned count) const;
  void readScales(TensorMemory &memory, TensorMemoryAddress address,
                  const Multiplicand &operand, unsigned index,
                  unsigned quarters, ScaledRow &row) const;
  void computePart(unsigned member, unsigned part,
                   llvm::MutableArrayRef<ScaledRow> a,
                   llvm::MutableArrayRef<ScaledRow> b) const;
  void operator()(const Accessor &reader) const;

  Site site;
  TensorMemory::Group group;
  MmaForm form;
  InstructionDescriptor mma;
  TensorMemoryAddress d;
  /// A is one or the other.
  TensorMemoryAddress tensorA;
  SharedMatrix sharedA;
  SharedMatrix sharedB;
  TensorMemoryAddress scalesA;
  TensorMemoryAddress scalesB;
  /// What the old D is multiplied by; absent if it is discarded.
  std::optional<float> weight;
  /// For each quarter of each CTA, the lanes of D to leave alone.
  std::array<LaneMask, size_t{2} * kQuarters> disabled = {};
};

struct Mma {
  void issue(TensorIssue &issue) const;

  MmaForm form;
  Operand d;
  Operand a;
  Operand b;
  Operand descriptor;
  Operand scalesA;
  Operand scalesB;
  Operands disabled;
  Operand accumulates;
  float weight = 1;
};

} // namespace

//===----------------------------------------------------------------------===//
// Issuing
//===----------------------------------------------------------------------===//

void IssuedMma::checkLanes(const TensorIssue &issue) const {
  if (d.lane != 0 && !(skipsLanes() && d.lane == kBandLanes))
    issue.fail("an accumulator with M = " + llvm::Twine(mma.m) +
               " cannot begin at lane " + llvm::Twine(d.lane));
  if (form.hasTensorA && tensorA.lane != d.lane)
    issue.fail("A begins at lane " + llvm::Twine(tensorA.lane) +
               ", but the accumulator at lane " + llvm::Twine(d.lane));
  // CuTe leaves the byte of the cell in the top two bits of these addresses.
  unsigned laneBits = site.warp->device.options.strict ? 0xffff : 0x3fff;
  if (((scalesA.lane | scalesB.lane) & laneBits) != 0)
    issue.fail("scales must begin at lane 0");
}

void IssuedMma::checkAccesses(const TensorIssue &issue) const {
  unsigned bands = skipsLanes() ? TensorArea::kEvenBands << d.lane / kBandLanes
                                : TensorArea::kAllBands;
  unsigned columns = stacksParts() ? getPartColumns() : mma.n;
  if (form.hasTensorA)
    issue.access(TensorUse::ReadA, tensorA,
                 {bands, tensorA.column, kMmaRowBytes / kCellBytes});
  if (form.scalesPerRow != 0)
    for (auto [scales, count] :
         {std::pair(scalesA, getRows()), std::pair(scalesB, columns)})
      issue.access(TensorUse::ReadScales, scales,
                   {.column = scales.column,
                    .columns = (count + kWarpSize - 1) / kWarpSize});

  unsigned written = 0;
  for (unsigned lane = 0; lane < form.groupSize * kTensorLanes;
       lane += kBandLanes)
    if (static_cast<uint16_t>(~disabled[lane / kWarpSize] >> lane % kWarpSize))
      written |= 1U << lane % kTensorLanes / kBandLanes;
  issue.access(TensorUse::Accumulate, d, {bands & written, d.column, columns},
               mma.m << 16 | mma.n);
}

void IssuedMma::noteModes(const TensorIssue &issue, uint32_t descriptor) const {
  auto describeOperand = [](const Multiplicand &operand,
                            const std::string &layout) {
    return (operand.isNegated ? "-" : "") + getSpelling(operand.type).str() +
           "," + layout;
  };
  bool masksLanes = llvm::any_of(disabled, std::identity());
  bool scalesD = weight.value_or(1) != 1;
  // What else tells modes apart takes the place of N, and of reserved bits.
  constexpr uint32_t kModeBits = 0x1f81'ff88;
  auto getKey = [](const SharedMatrix &matrix) {
    return static_cast<uint32_t>(matrix.swizzle) << 17 |
           (matrix.baseOffset != 0 ? 1U << 29 : 0);
  };
  uint32_t key = (descriptor & kModeBits) | getKey(sharedA) |
                 std::rotl(getKey(sharedB), 3) | (form.hasTensorA ? 2 : 0) |
                 (masksLanes ? 4 : 0) | (scalesD ? 16 : 0) |
                 (mma.result == Type::F16 ? 32 : 0);
  site.warp->device.noteModes(issue.context.instruction, key, [&] {
    std::string text =
        "m=" + std::to_string(mma.m) + " a=" +
        describeOperand(mma.a,
                        form.hasTensorA ? "tensor" : sharedA.describeModes()) +
        " b=" + describeOperand(mma.b, sharedB.describeModes()) +
        " d=" + getSpelling(mma.result).str();
    text += mma.saturates ? ",saturated" : "";
    text += masksLanes ? ",masked" : "";
    text += scalesD ? ",scaled" : "";
    if (form.scalesPerRow != 0)
      text += " scale=" + getSpelling(mma.scale).str();
    return text;
  });
}

void Mma::issue(TensorIssue &issue) const {
  uint32_t bits = issue.read(descriptor, "an instruction descriptor");
  std::optional<InstructionDescriptor> decoded =
      InstructionDescriptor::decode(issue, form, bits);
  if (!decoded)
    return;
  auto readMatrix = [&](const Operand &operand, const Multiplicand &matrix) {
    return readSharedDescriptor(issue, operand, matrix.isTransposed,
                                std::max(matrix.getElementBits() / 8, 1U));
  };
  IssuedMma operation{.site = issue.site,
                      .group = issue.group,
                      .form = form,
                      .mma = *decoded,
                      .d = issue.readAddress(d)};
  if (form.hasTensorA)
    operation.tensorA = issue.readAddress(a);
  else
    operation.sharedA = readMatrix(a, decoded->a);
  operation.sharedB = readMatrix(b, decoded->b);
  if (form.scalesPerRow != 0) {
    operation.scalesA = issue.readAddress(scalesA);
    operation.scalesB = issue.readAddress(scalesB);
  }
  for (auto [operand, lanes] : llvm::zip_first(disabled, operation.disabled))
    lanes = issue.read(operand, "a mask of lanes");
  issue.context.checkDefined(accumulates, "a predicate");
  if (hasLane(issue.context.readPredicate(accumulates), issue.lane))
    operation.weight = weight;

  operation.checkLanes(issue);
  if (issue.failed())
    return;
  operation.checkAccesses(issue);
  operation.noteModes(issue, bits);
  if (Profiler *profiler = issue.site.warp->device.profiler)
    profiler->noteTensorMma(decoded->m, decoded->n, form.groupSize,
                            !form.hasTensorA);
  issue.defer(std::move(operation));
}

//===----------------------------------------------------------------------===//
// Computing
//===----------------------------------------------------------------------===//

/// Like SharedMatrix::read, for padded elements.
static void readPadded(const Accessor &reader, Cta &cta,
                       const SharedMatrix &matrix, unsigned bits,
                       llvm::MutableArrayRef<OperandRow> rows) {
  unsigned down = matrix.isMnMajor ? 1 : 0;
  unsigned across = 1 - down;
  for (unsigned row = 0; row < rows.size();
       row += matrix.isMnMajor ? kChunkBytes : 1) {
    for (unsigned k = 0; k < kMmaRowBytes;
         k += matrix.isMnMajor ? 1 : kChunkBytes) {
      Place place = matrix.readChunk(reader, cta, row, k);
      if (!place)
        return;
      Chunk chunk = Chunk::unpack(place, bits);
      for (unsigned i = 0; i < kChunkBytes; ++i) {
        OperandRow &target = rows[row + down * i];
        target.bytes[k + across * i] = chunk.elements[i]
                                       << (bits == 4 ? kE2M1Shift : 0);
        target.hasGarbage |= chunk.garbage[i] != 0;
      }
    }
  }
}

std::vector<ScaledRow> IssuedMma::readShared(const Accessor &reader, Cta &cta,
                                             const SharedMatrix &matrix,
                                             const Multiplicand &operand,
                                             unsigned count) const {
  std::vector<OperandRow> rows(count);
  if (operand.getElementBits() < 8 && !form.isDense4Bit())
    readPadded(reader, cta, matrix, operand.getElementBits(), rows);
  else
    matrix.read(reader, cta, 0, rows);
  std::vector<ScaledRow> result(count);
  for (auto [scaled, row] : llvm::zip_equal(result, rows))
    scaled.elements = row;
  return result;
}

/// Each of the `quarters` must have a copy of the scales of row `index`.
void IssuedMma::readScales(TensorMemory &memory, TensorMemoryAddress address,
                           const Multiplicand &operand, unsigned index,
                           unsigned quarters, ScaledRow &row) const {
  unsigned column = address.column + index / kWarpSize;
  auto getCopy = [&](unsigned quarter) {
    return memory.getCell(quarter * kWarpSize + index % kWarpSize, column) +
           operand.scaleByte;
  };
  std::copy_n(getCopy(firstLane(quarters)).getData(), form.scalesPerRow,
              row.scales.begin());
  for (unsigned quarter : lanesOf(quarters)) {
    Place copy = getCopy(quarter);
    row.elements.hasGarbage |= copy.hasGarbage(form.scalesPerRow);
    if (!row.elements.hasGarbage &&
        !std::equal(copy.getData(), copy.getData() + form.scalesPerRow,
                    row.scales.begin()))
      return site.warp->device.suspect(
          site.pc, "the quarters of tensor memory hold different scales in "
                   "column " +
                       std::to_string(column) + describe(site));
  }
}

void IssuedMma::computePart(unsigned member, unsigned part,
                            llvm::MutableArrayRef<ScaledRow> a,
                            llvm::MutableArrayRef<ScaledRow> b) const {
  constexpr unsigned kAllQuarters = (1U << kQuarters) - 1;
  TensorMemory &memory = *group[member];
  unsigned firstColumn = stacksParts() ? 0 : part * getPartColumns();
  if (form.scalesPerRow != 0)
    for (auto [n, column] : llvm::enumerate(b))
      readScales(memory, scalesB, mma.b, firstColumn + n,
                 stacksParts() ? 3U << 2 * part : kAllQuarters, column);

  Product product(form, mma, b);
  for (auto [m, row] : llvm::enumerate(a)) {
    unsigned lane = getLane(part, m);
    unsigned quarter = lane / kWarpSize;
    if (hasLane(disabled[member * kQuarters + quarter], lane % kWarpSize))
      continue;
    if (form.hasTensorA) {
      Place cells = memory.getCell(lane, tensorA.column);
      std::copy_n(cells.getData(), kMmaRowBytes, row.elements.bytes.begin());
      row.elements.hasGarbage = cells.hasGarbage(kMmaRowBytes);
    }
    // The manual asks for four copies, but a quarter can only see its own.
    if (form.scalesPerRow != 0)
      readScales(
          memory, scalesA, mma.a, m,
          site.warp->device.options.strict ? kAllQuarters : 1U << quarter, row);
    product.accumulate(row, memory.getCell(lane, d.column + firstColumn),
                       weight);
  }
}

void IssuedMma::operator()(const Accessor &reader) const {
  llvm::SmallVector<std::vector<ScaledRow>, 2> a;
  llvm::SmallVector<std::vector<ScaledRow>, 2> b;
  for (TensorMemory *memory : group) {
    a.push_back(form.hasTensorA ? std::vector<ScaledRow>(getRows())
                                : readShared(reader, memory->cta, sharedA,
                                             mma.a, getRows()));
    b.push_back(
        readShared(reader, memory->cta, sharedB, mma.b, getPartColumns()));
  }
  for (unsigned member = 0; member < group.size(); ++member)
    for (unsigned part = 0; part < group.size(); ++part)
      computePart(member, part, a[member], b[part]);
}

//===----------------------------------------------------------------------===//
// Decoding
//===----------------------------------------------------------------------===//

static unsigned takeScalesPerRow(Decoder &d, MmaKind kind) {
  if (kind < MmaKind::MXF8F6F4)
    return 0;
  d.require("block_scale");
  if (kind == MmaKind::MXF4NVF4)
    return d.requireOneOf<unsigned>({{"block16", 4},
                                     {"block32", 2},
                                     {"scale_vec::4X", 4},
                                     {"scale_vec::2X", 2}});
  bool isDense = kind == MmaKind::MXF4;
  d.takeAny({"block32", isDense ? "scale_vec::2X" : "scale_vec::1X"});
  return isDense ? 2 : 1;
}

static Action decodeMma(Decoder &d) {
  Mma mma;
  MmaForm &form = mma.form;
  form.groupSize = takeGroupSize(d);
  if (d.has("sp"))
    d.unsupported("sparse MMA is not emulated");
  if (d.has("ws"))
    d.unsupported("weight-stationary MMA is not emulated");
  if (d.has("ashift"))
    d.unsupported("the manual does not say whether A shifts before or after "
                  "it is used");
  form.kind = d.requireOneOf<MmaKind>({{"kind::f16", MmaKind::F16},
                                       {"kind::tf32", MmaKind::TF32},
                                       {"kind::f8f6f4", MmaKind::F8F6F4},
                                       {"kind::i8", MmaKind::I8},
                                       {"kind::mxf8f6f4", MmaKind::MXF8F6F4},
                                       {"kind::mxf4", MmaKind::MXF4},
                                       {"kind::mxf4nvf4", MmaKind::MXF4NVF4}});
  form.scalesPerRow = takeScalesPerRow(d, form.kind);
  // The hardware may read A afresh whatever the collector holds.
  d.takeAny({"collector::a::fill", "collector::a::use", "collector::a::lastuse",
             "collector::a::discard"});

  mma.d = d.address();
  form.hasTensorA = d.peekAddress();
  mma.a = form.hasTensorA ? d.address() : d.source(Type::B64);
  mma.b = d.source(Type::B64);
  mma.descriptor = d.source(Type::B32);
  if (form.scalesPerRow != 0) {
    mma.scalesA = d.address();
    mma.scalesB = d.address();
  } else if (d.peekVectorSize() != 0) {
    mma.disabled = d.sources(Type::B32, form.groupSize * kQuarters);
  }
  mma.accumulates = d.source(Type::Pred);
  if (form.kind <= MmaKind::TF32 && d.getNumOperands() != 0) {
    uint64_t shift = d.immediate();
    if (shift > 15)
      d.malformed("scale-input-d must be 0 to 15");
    mma.weight = std::ldexp(1.0F, -static_cast<int>(shift % 16));
  }
  return [mma](Context &c) {
    TensorIssue::forEachLane(c, mma.form.groupSize,
                             [&](TensorIssue &issue) { mma.issue(issue); });
  };
}

void addTensorMmaInstructions(InstructionSet &set) {
  set.add("tcgen05.mma", decodeMma);
}

} // namespace gpuc::emulator
