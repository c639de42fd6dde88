//===- Moves.cpp - Elements that change slots -----------------------------===//

#include "Moves.h"

#include "Conversions.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

Value lowering::choose(Emitter &b, Value condition, Value yes, Value no) {
  if (matchPattern(condition, m_One()))
    return yes;
  if (matchPattern(condition, m_Zero()))
    return no;
  return arith::SelectOp::create(b, condition, yes, no);
}

TileRegisters lowering::packWords(Emitter &b, ArrayRef<Value> integers) {
  size_t count = std::min<size_t>(
      32 / integers.front().getType().getIntOrFloatBitWidth(), integers.size());
  if (count <= 1)
    return TileRegisters(integers);
  TileRegisters words;
  for (; !integers.empty(); integers = integers.drop_front(count))
    words.push_back(b.pack(integers.take_front(count)));
  return words;
}

static NVVM::MMALayout getMatrixLayout(SharedAccess::Kind kind) {
  return kind == SharedAccess::Kind::Matrix ? NVVM::MMALayout::row
                                            : NVVM::MMALayout::col;
}

TileRegisters lowering::loadMatrices(Emitter &b, SharedAccess::Kind kind,
                                     Value address, int64_t count) {
  Type type = b.getI32Type();
  if (count > 1)
    type = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                            SmallVector<Type>(count, type));
  Value all = NVVM::LdMatrixOp::create(
      b, type, address, count, getMatrixLayout(kind),
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) -> Value {
    return count > 1 ? LLVM::ExtractValueOp::create(b, all, index) : all;
  });
}

void lowering::storeMatrices(Emitter &b, SharedAccess::Kind kind, Value address,
                             ValueRange words) {
  NVVM::StMatrixOp::create(b, address, words, getMatrixLayout(kind),
                           b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

static Value isBelow(Emitter &b, Value value, int64_t limit) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, value,
                               b.i32(limit));
}

/// `applyBitMap`, with one shift and mask for all bits that move equally far.
static Value emitBitMap(Emitter &b, ArrayRef<int64_t> images, Value value) {
  std::map<int, int64_t> masks;
  for (auto [bit, image] : llvm::enumerate(images))
    for (int64_t rest = image; rest != 0; rest &= rest - 1)
      masks[static_cast<int>(bit) - llvm::countr_zero<uint64_t>(rest)] |=
          rest & -rest;
  Value result = b.i32(0);
  for (auto [shift, mask] : masks) {
    Value amount = b.i32(std::abs(shift));
    Value moved = shift < 0
                      ? arith::ShLIOp::create(b, value, amount).getResult()
                      : arith::ShRUIOp::create(b, value, amount);
    result = arith::XOrIOp::create(
        b, result, arith::AndIOp::create(b, moved, b.i32(mask)));
  }
  return result;
}

//===----------------------------------------------------------------------===//
// ThreadOrigin
//===----------------------------------------------------------------------===//

ThreadOrigin::ThreadOrigin(Emitter &b, const Role &role, const MoveSide &side,
                           const SideValues &values)
    : b(b), reach(side) {
  // In a space that holds all slots, ownership depends on replication alone.
  Coordinates spans;
  Modes steps;
  for (unsigned axis : llvm::seq<unsigned>(side.offsets.size())) {
    spans.push_back(side.layout.span(axis));
    steps.push_back({1, 1, axis});
  }
  ThreadSlots slots(b, role, mapAxes(side.layout, steps, spans));
  firstReplica = slots.isOwner(0);
  origin.assign(slots.getOrigin());
  for (auto [axis, offset] : llvm::enumerate(values.offsets))
    if (offset && llvm::is_contained(side.dynamicAxes, axis))
      origin[axis] = b.add(origin[axis], offset);
  if (values.counter)
    origin[side.sweep.axis] = b.add(origin[side.sweep.axis],
                                    b.mul(values.counter, side.sweep.stride));
}

Value ThreadOrigin::isInside(ArrayRef<int64_t> point, ArrayRef<int64_t> shape,
                             ArrayRef<unsigned> axes) {
  Coordinates key;
  Value &always = conditions[key];
  if (!always)
    always = b.boolean(true);
  Value inside = always;
  for (unsigned axis : axes) {
    int64_t low = -point[axis], high = shape[axis] - point[axis];
    if (reach.all(axis, low, high))
      continue;
    if (!reach.any(axis, low, high))
      return b.boolean(false);
    key.append({axis, low, high});
    Value &known = conditions[key];
    if (!known)
      known = b.both(inside,
                     isBelow(b, b.add(origin[axis], point[axis]), shape[axis]));
    inside = known;
  }
  return inside;
}

Value ThreadOrigin::isInside(ArrayRef<int64_t> point, ArrayRef<int64_t> shape) {
  return isInside(point, shape,
                  llvm::to_vector(llvm::seq<unsigned>(shape.size())));
}

//===----------------------------------------------------------------------===//
// StagedSide
//===----------------------------------------------------------------------===//

/// The bits that may be set in the strided offset of a thread's origin.
static int64_t findThreadBits(const MoveSide &side, const Staging &staging) {
  Modes modes = {side.sweep};
  llvm::append_range(modes, side.layout.modes(Input::Lane));
  llvm::append_range(modes, side.layout.modes(Input::Warp));
  int64_t bits = side.dynamicAxes.empty() ? 0 : -1;
  for (const Mode &mode : modes) {
    if (mode.stride == 0)
      continue;
    int64_t stride = mode.stride * staging.strides[mode.axis];
    int64_t field = (llvm::PowerOf2Ceil(mode.extent) - 1) * stride;
    bits |= llvm::isPowerOf2_64(stride) && (bits & field) == 0 ? field : -1;
  }
  return bits;
}

StagedSide::StagedSide(Emitter &b, const Role &role, const MoveSide &side,
                       const Staging &staging, const AccessForm &form,
                       Value base, const SideValues &values)
    : b(b), staging(staging), shape(side.layout.shape()), form(form),
      base(base), values(values), dynamicAxes(side.dynamicAxes),
      origin(b, role, side, values), accesses(listAccesses(side, form)),
      threadOffset(b.i32(0)) {
  MoveSide addresses = form.getAddressSide(side);
  threadBits = findThreadBits(addresses, staging);
  ThreadOrigin first =
      form.isMatrix() ? ThreadOrigin(b, role, addresses, values) : origin;
  for (auto [axis, stride] : llvm::enumerate(staging.strides))
    threadOffset = b.add(threadOffset, b.mul(first.get(axis), stride));
}

Value StagedSide::swizzle(Value offset) {
  return arith::XOrIOp::create(b, offset, emitBitMap(b, staging.flips, offset));
}

/// The swizzle of `threadOffset + constant`. As much of the constant as can be
/// is added last, where it becomes part of the instruction.
Value StagedSide::getOffset(int64_t constant) {
  int64_t before = constant & ((int64_t{1} << staging.flips.size()) - 1);
  int64_t flip = 0, after = constant - before;
  if (before != 0 && (before & threadBits) == 0) {
    // A sum without carries is an XOR, over which the swizzle distributes.
    int64_t varying = threadBits;
    for (int64_t image : staging.flips)
      varying |= image;
    int64_t image = staging.swizzle(std::exchange(before, 0));
    flip = image & varying;
    after += image - flip;
  }
  Value &plain = swizzled[{before, 0}];
  if (!plain)
    plain = swizzle(b.add(threadOffset, before));
  Value &flipped = swizzled[{before, flip}];
  if (!flipped)
    flipped = arith::XOrIOp::create(b, plain, b.i32(flip));
  return b.add(flipped, after);
}

StagedSide::Groups StagedSide::place(ArrayRef<int64_t> start, bool isWrite) {
  Coordinates used = clipBox(shape, staging.box, start);
  // The part of a box beyond the space may be written, but is never read, so
  // that dead slots too hold defined values.
  ArrayRef<int64_t> harmless = isWrite ? staging.box : used;

  Groups groups;
  for (const StagedAccess &access : accesses) {
    Coordinates point = access.offsets;
    for (auto [coordinate, first] : llvm::zip_equal(point, start))
      coordinate -= first;
    if (!origin.getReach().anyInside(point, used))
      continue;
    bool hasOwnOffset = !values.registerOffsets.empty();
    SmallVector<unsigned> checked;
    for (auto [axis, coordinate] : llvm::enumerate(point))
      if (!origin.getReach().all(axis, -coordinate,
                                 harmless[axis] - coordinate) &&
          !(hasOwnOffset && axis == dynamicAxes.front()))
        checked.push_back(axis);
    Value condition = origin.isInside(point, used, checked);

    int64_t constant = staging.getStridedOffset(point);
    unsigned reg = access.registers.front().first;
    if (!values.live.empty())
      condition = b.both(condition, values.live[reg]);
    if (!hasOwnOffset) {
      if (!matchPattern(condition, m_Zero()))
        groups[condition].push_back({&access, getOffset(constant)});
      continue;
    }
    unsigned axis = dynamicAxes.front();
    Value own = values.registerOffsets[reg];
    condition =
        b.both(condition, isBelow(b, b.add(own, point[axis]), used[axis]));
    Value offset = b.add(threadOffset, b.mul(own, staging.strides[axis]));
    groups[condition].push_back({&access, swizzle(b.add(offset, constant))});
  }
  return groups;
}

Value StagedSide::getAddress(const Placed &placed, size_t plane, Type bits) {
  int64_t planeBytes =
      llvm::product_of(staging.box) * bits.getIntOrFloatBitWidth() / 8;
  return b.advance(base, b.add(placed.offset, plane * planeBytes));
}

void StagedSide::store(Value address, ArrayRef<Value> elements) {
  if (!form.isMatrix()) {
    unsigned bits = elements.front().getType().getIntOrFloatBitWidth();
    LLVM::StoreOp::create(
        b, form.size() == 1 ? elements.front() : b.pack(elements), address,
        form.getBytes(bits / 8));
    return;
  }
  TileRegisters words = packWords(b, elements);
  for (Value &word : words)
    word = LLVM::BitcastOp::create(b, b.getI32Type(), word);
  storeMatrices(b, form.kind, address, words);
}

TileRegisters StagedSide::load(Value address, Type bits) {
  auto getType = [&](int64_t count) -> Type {
    return count == 1 ? bits : VectorType::get(count, bits);
  };
  int64_t bytes = bits.getIntOrFloatBitWidth() / 8;
  if (!form.isMatrix())
    return b.unpack(LLVM::LoadOp::create(b, getType(form.size()), address,
                                         form.getBytes(bytes)));
  TileRegisters elements;
  for (Value word :
       loadMatrices(b, form.kind, address, form.size() * bytes / 4))
    llvm::append_range(elements, b.unpack(LLVM::BitcastOp::create(
                                     b, getType(4 / bytes), word)));
  return elements;
}

void StagedSide::write(ArrayRef<int64_t> start,
                       ArrayRef<TileRegisters> planes) {
  Type bits = planes.front().front().getType();
  for (const auto &[inside, group] : place(start, /*isWrite=*/true)) {
    auto storeGroup = [&] {
      for (const Placed &placed : group) {
        for (auto [index, plane] : llvm::enumerate(planes)) {
          TileRegisters elements(form.size());
          for (auto [reg, position] : placed.access->registers)
            elements[position] = plane[reg];
          store(getAddress(placed, index, bits), elements);
        }
      }
    };
    Value condition = b.both(inside, origin.isFirstReplica());
    if (matchPattern(condition, m_One()))
      storeGroup();
    else
      b.when(condition, storeGroup);
  }
}

void StagedSide::read(ArrayRef<int64_t> start,
                      MutableArrayRef<TileRegisters> planes) {
  Type bits = planes.front().front().getType();
  size_t vector = form.size();
  for (const auto &[inside, group] : place(start, /*isWrite=*/false)) {
    // Visits the registers of the group, with the index of each one's element.
    auto forEachRegister = [&](function_ref<void(Value &, size_t)> visit) {
      size_t first = 0;
      for (const Placed &placed : group) {
        for (TileRegisters &plane : planes) {
          for (auto [reg, position] : placed.access->registers)
            visit(plane[reg], first + position);
          first += vector;
        }
      }
    };
    auto loadGroup = [&] {
      TileRegisters elements;
      for (const Placed &placed : group)
        for (size_t plane : llvm::seq(planes.size()))
          llvm::append_range(elements,
                             load(getAddress(placed, plane, bits), bits));
      return elements;
    };
    // What is loaded in one register should stay in one across the branch.
    auto packGroup = [&](ArrayRef<Value> elements) {
      TileRegisters words;
      for (; !elements.empty(); elements = elements.drop_front(vector))
        llvm::append_range(words, packWords(b, elements.take_front(vector)));
      return words;
    };

    TileRegisters elements(group.size() * planes.size() * vector);
    if (matchPattern(inside, m_One())) {
      elements = loadGroup();
    } else {
      forEachRegister([&](Value &old, size_t index) { elements[index] = old; });
      TileRegisters old = packGroup(elements);
      auto branch = scf::IfOp::create(b, TypeRange(ValueRange(old)), inside,
                                      /*withElseRegion=*/true);
      elements.clear();
      for (Value word : branch.getResults())
        llvm::append_range(elements, b.unpack(word));
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToEnd(branch.thenBlock());
      scf::YieldOp::create(b, packGroup(loadGroup()));
      b.setInsertionPointToEnd(branch.elseBlock());
      scf::YieldOp::create(b, old);
    }
    forEachRegister([&](Value &reg, size_t index) { reg = elements[index]; });
  }
}

//===----------------------------------------------------------------------===//
// Mover
//===----------------------------------------------------------------------===//

Value Mover::shuffle(Value element, NVVM::ShflKind kind, Value lane) {
  Value limit = b.i32(kind == NVVM::ShflKind::up ? 0 : lanesPerWarp - 1);
  auto exchange = [&](Value bits) {
    Value word = NVVM::ShflOp::create(b, b.getI32Type(), b.i32(-1),
                                      resizeInteger(b, bits, 32), lane, limit,
                                      kind, UnitAttr());
    return resizeInteger(b, word, bits.getType().getIntOrFloatBitWidth());
  };
  Value bits = b.toBits(element);
  Value result = exchange(bits);
  if (bits.getType().isInteger(64)) {
    Value high = exchange(arith::ShRUIOp::create(b, bits, b.i64(32)));
    result = arith::OrIOp::create(b, result,
                                  arith::ShLIOp::create(b, high, b.i64(32)));
  }
  return b.fromBits(result, element.getType());
}

TileRegisters Mover::follow(const Route &route, ValueRange tile) {
  std::map<LaneMap, Value> lanes;
  std::map<std::pair<unsigned, LaneMap>, Value> shuffled;
  auto fetch = [&](const RoutePiece &piece) {
    const LaneMap &map = piece.source;
    if (map == LaneMap())
      return tile[piece.reg];
    // A shuffle reads only the low five bits of the lane.
    Value &lane = lanes[map];
    if (!lane)
      lane =
          b.add(arith::XOrIOp::create(b, emitBitMap(b, map.images, role.lane),
                                      b.i32(map.flip)),
                map.rotation);
    Value &value = shuffled[{piece.reg, map}];
    if (!value)
      value = shuffle(tile[piece.reg], NVVM::ShflKind::idx, lane);
    return value;
  };

  std::map<uint32_t, Value> members;
  TileRegisters result;
  for (ArrayRef<RoutePiece> pieces : route) {
    if (pieces.empty()) {
      result.push_back(tile.front());
      continue;
    }
    Value value = fetch(pieces.front());
    for (const RoutePiece &piece : pieces.drop_front()) {
      Value &isMember = members[piece.lanes];
      if (!isMember)
        isMember = resizeInteger(
            b, arith::ShRUIOp::create(b, b.i32(piece.lanes), role.lane), 1);
      value = choose(b, isMember, fetch(piece), value);
    }
    result.push_back(value);
  }
  return result;
}

SmallVector<TileRegisters, 2> Mover::moveAll(const Move &move,
                                             ArrayRef<TileRegisters> tiles,
                                             const SideValues &from,
                                             const SideValues &to) {
  if (move.from == move.to)
    return llvm::to_vector<2>(tiles);
  if (std::optional<Route> route = planRoute(move))
    return llvm::map_to_vector<2>(
        tiles, [&](ValueRange tile) { return follow(*route, tile); });

  assert(scratch && tiles.size() <= move.planes);
  unsigned bits = move.elementBytes * 8;
  SmallVector<TileRegisters, 2> sources(tiles);
  for (TileRegisters &plane : sources)
    for (Value &value : plane)
      value = resizeInteger(b, b.toBits(value), bits);
  SmallVector<TileRegisters, 2> results(
      tiles.size(), TileRegisters(move.to.layout.size(Input::Register),
                                  resizeInteger(b, b.i32(0), bits)));

  Staging staging = planStaging(move, chooseBox(move));
  StagedSide writer(b, role, move.from, staging, staging.write, scratch, from);
  StagedSide reader(b, role, move.to, staging, staging.read, scratch, to);
  for (const Coordinates &start : listBoxes(move.shape(), staging.box)) {
    // The last use of the scratch memory may still be reading it.
    b.syncRole(role);
    writer.write(start, sources);
    b.syncRole(role);
    reader.read(start, results);
  }

  for (auto [plane, tile] : llvm::zip_equal(results, tiles)) {
    Type type = tile.front().getType();
    for (Value &value : plane)
      value =
          b.fromBits(resizeInteger(b, value, tile::getStorageBits(type)), type);
  }
  return results;
}
