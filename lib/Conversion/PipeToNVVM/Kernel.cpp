//===- Kernel.cpp - What the lowering patterns share ----------------------===//

#include "Kernel.h"

#include "gpuc/Target/Registers.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

Value Emitter::i32(int64_t value) {
  return arith::ConstantIntOp::create(*this, getI32Type(),
                                      static_cast<int32_t>(value));
}

Value Emitter::i64(int64_t value) {
  return arith::ConstantIntOp::create(*this, getI64Type(), value);
}

Value Emitter::index(int64_t value) {
  return arith::ConstantIndexOp::create(*this, value);
}

Value Emitter::boolean(bool value) {
  return arith::ConstantOp::create(*this, getBoolAttr(value));
}

Value Emitter::both(Value a, Value b) {
  if (matchPattern(a, m_One()) || matchPattern(b, m_Zero()))
    return b;
  if (matchPattern(b, m_One()) || matchPattern(a, m_Zero()))
    return a;
  return arith::AndIOp::create(*this, a, b);
}

Value Emitter::add(Value a, Value b) {
  return arith::AddIOp::create(*this, a, b);
}

Value Emitter::mul(Value a, int64_t b) {
  return arith::MulIOp::create(*this, a, i32(b));
}

Value Emitter::equals(Value a, int64_t b) {
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, a, i32(b));
}

Value Emitter::advance(Value pointer, Value bytes) {
  return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                             bytes, LLVM::GEPNoWrapFlags::inbounds);
}

Value Emitter::getBuffer(Value ring, Value slot) {
  // One buffer may have two pairs of barriers.
  return pipe::getStorage(ring).getDepth() == 1 ? i32(0) : slot;
}

Value Emitter::getSlotAddress(Value ring, Value address, Value slot) {
  auto type = cast<pipe::RingType>(ring.getType());
  Value buffer = getBuffer(ring, slot);
  return type.isInTensorMemory()
             ? add(address,
                   mul(buffer, type.getSlotBytes() / tensorColumnBytes))
             : advance(address, mul(buffer, type.getSlotBytes()));
}

Value Emitter::getElementAddress(pipe::RingType type, Value slot,
                                 ValueRange coordinates) {
  Value offset = i32(0);
  for (unsigned axis = 0; axis < coordinates.size(); ++axis) {
    Value rest = coordinates[axis];
    ArrayRef<Mode> modes = type.getLayout().modes(Input::dim(axis));
    for (const Mode &mode : modes) {
      Value digit = &mode == &modes.back()
                        ? rest
                        : arith::RemUIOp::create(*this, rest, i32(mode.extent));
      offset = add(offset, mul(digit, mode.stride));
      rest = arith::DivUIOp::create(*this, rest, i32(mode.extent));
    }
  }
  return getSwizzledAddress(type, slot, offset);
}

Value Emitter::getSwizzledAddress(pipe::RingType type, Value slot,
                                  Value offset) {
  Swizzle swizzle = type.getLayout().swizzle().value_or(Swizzle());
  Value field = arith::AndIOp::create(
      *this, arith::ShRUIOp::create(*this, offset, i32(swizzle.shift)),
      i32(swizzle.mask() << swizzle.base));
  return advance(slot, mul(arith::XOrIOp::create(*this, offset, field),
                           type.getElementBits() / 8));
}

/// tf32 is stored as the f32 of equal value.
static constexpr int64_t tf32Shift = 13;

Value Emitter::toBits(Value element) {
  Type type = element.getType();
  if (type.isIndex())
    return arith::IndexCastOp::create(*this, getI64Type(), element);
  unsigned width = type.getIntOrFloatBitWidth();
  Value bits = element;
  if (isa<FloatType>(type))
    bits = arith::BitcastOp::create(*this, getIntegerType(width), bits);
  if (unsigned stored = tile::getStorageBits(type); stored != width)
    bits = arith::ExtUIOp::create(*this, getIntegerType(stored), bits);
  return type.isTF32() ? arith::ShLIOp::create(*this, bits, i32(tf32Shift))
                       : bits;
}

Value Emitter::fromBits(Value bits, Type element) {
  if (element.isIndex())
    return arith::IndexCastOp::create(*this, element, bits);
  if (element.isTF32())
    bits = arith::ShRUIOp::create(*this, bits, i32(tf32Shift));
  if (Type exact = getIntegerType(element.getIntOrFloatBitWidth());
      exact != bits.getType())
    bits = arith::TruncIOp::create(*this, exact, bits);
  return isa<FloatType>(element)
             ? arith::BitcastOp::create(*this, element, bits)
             : bits;
}

Value Emitter::pack(ValueRange scalars) {
  Value vector = LLVM::PoisonOp::create(
      *this, VectorType::get(std::ssize(scalars), scalars.front().getType()));
  for (auto [index, scalar] : llvm::enumerate(scalars))
    vector = LLVM::InsertElementOp::create(
        *this, vector, scalar,
        LLVM::ConstantOp::create(*this, getI32Type(), index));
  return vector;
}

SmallVector<Value> Emitter::unpack(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return {value};
  return llvm::map_to_vector(
      llvm::seq(type.getNumElements()), [&](int64_t index) -> Value {
        return LLVM::ExtractElementOp::create(
            *this, value, LLVM::ConstantOp::create(*this, getI32Type(), index));
      });
}

/// 16-bit floats keep their type, so that LLVM can convert them in pairs.
VectorType Emitter::getStoredVectorType(Type element, int64_t count) {
  return VectorType::get(count,
                         isa<Float16Type, BFloat16Type>(element)
                             ? element
                             : getIntegerType(tile::getStorageBits(element)));
}

Value Emitter::packStored(ValueRange elements) {
  Type element = elements.front().getType();
  if (getStoredVectorType(element, 1).getElementType() == element)
    return pack(elements);
  return pack(llvm::map_to_vector(elements,
                                  [&](Value value) { return toBits(value); }));
}

SmallVector<Value> Emitter::unpackStored(Value vector, Type element) {
  SmallVector<Value> elements = unpack(vector);
  for (Value &value : elements)
    if (value.getType() != element)
      value = fromBits(value, element);
  return elements;
}

SmallVector<Value> Emitter::packWords(ValueRange elements) {
  size_t count = 32 / tile::getStorageBits(elements.front().getType());
  SmallVector<Value> words;
  for (; !elements.empty(); elements = elements.drop_front(count))
    words.push_back(LLVM::BitcastOp::create(
        *this, getI32Type(), packStored(elements.take_front(count))));
  return words;
}

Value Emitter::makeUniform(Value value) {
  return NVVM::ShflOp::create(*this, getI32Type(), i32(-1), value, i32(0),
                              i32(threadsPerWarp - 1), NVVM::ShflKind::idx,
                              UnitAttr());
}

void Emitter::when(Value condition, function_ref<void()> body) {
  // LLVM would first sink into the branch all that only the body uses.
  if (matchPattern(condition, m_One()))
    return body();
  auto branch = scf::IfOp::create(*this, condition);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

void Emitter::inElectedThread(function_ref<void()> body) {
  when(NVVM::ElectSyncOp::create(*this, getI1Type(), Value()), body);
}

void Emitter::fenceSharedProxy() {
  NVVM::FenceProxyOp::create(
      *this, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(getContext(), NVVM::SharedSpace::shared_cta));
}

void Emitter::syncRole(const Role &role) {
  NVVM::BarrierOp::create(*this, TypeRange(), role.barrier, i32(role.threads),
                          NVVM::BarrierReductionAttr(), Value());
}

void lowering::inDriver(Emitter &b, const Role &role,
                        function_ref<void()> body) {
  if (role.threads == 1)
    return body();
  b.when(b.equals(role.warp, 0), [&] { b.inElectedThread(body); });
}

ThreadSlots::ThreadSlots(Emitter &b, const Role &role, const Layout &layout)
    : b(b), layout(layout), origin(layout.shape().size(), b.i32(0)),
      reach(layout.shape().size(), 0), isFirstReplica(b.boolean(true)) {
  for (auto [input, index] :
       {std::pair(Input::Lane, role.lane), std::pair(Input::Warp, role.warp)}) {
    for (Mode mode : layout.modes(input)) {
      Value digit = arith::RemUIOp::create(b, index, b.i32(mode.extent));
      index = arith::DivUIOp::create(b, index, b.i32(mode.extent));
      if (mode.stride == 0) {
        isFirstReplica = b.both(isFirstReplica, b.equals(digit, 0));
        continue;
      }
      origin[mode.axis] = b.add(origin[mode.axis], b.mul(digit, mode.stride));
      reach[mode.axis] += (mode.extent - 1) * mode.stride;
    }
  }
}

Value ThreadSlots::getCoordinate(int64_t reg, unsigned axis) {
  return b.add(origin[axis], getOffsets(reg)[axis]);
}

std::optional<bool> ThreadSlots::isStaticallyLive(int64_t reg,
                                                  unsigned axis) const {
  int64_t room = layout.shape()[axis] - getOffsets(reg)[axis];
  if (room > 0 && room <= reach[axis])
    return std::nullopt;
  return room > 0;
}

Value ThreadSlots::isLive(int64_t reg) {
  Value live = b.boolean(true);
  for (auto [axis, offset] : llvm::enumerate(getOffsets(reg))) {
    std::optional<bool> known = isStaticallyLive(reg, axis);
    if (known != true)
      live =
          b.both(live, known ? b.boolean(false)
                             : arith::CmpIOp::create(
                                   b, arith::CmpIPredicate::ult, origin[axis],
                                   b.i32(layout.shape()[axis] - offset)));
  }
  return live;
}

Value ThreadSlots::isOwner(int64_t reg) {
  int64_t rest = reg;
  for (Mode mode : layout.modes(Input::Register)) {
    if (mode.stride == 0 && rest % mode.extent != 0)
      return b.boolean(false);
    rest /= mode.extent;
  }
  return b.both(isFirstReplica, isLive(reg));
}
