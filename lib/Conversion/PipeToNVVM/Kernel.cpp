//===- Kernel.cpp - What the lowering patterns share ----------------------===//

#include "Kernel.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc::lowering;

Value Emitter::i32(int64_t value) {
  return arith::ConstantIntOp::create(*this, getI32Type(),
                                      static_cast<int32_t>(value));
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

Value Emitter::pack(ValueRange scalars) {
  Value vector = LLVM::PoisonOp::create(
      *this, VectorType::get(std::ssize(scalars), scalars.front().getType()));
  for (auto [index, scalar] : llvm::enumerate(scalars))
    vector = LLVM::InsertElementOp::create(*this, vector, scalar, i32(index));
  return vector;
}

SmallVector<Value> Emitter::unpack(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return {value};
  return llvm::map_to_vector(
      llvm::seq(type.getNumElements()), [&](int64_t index) -> Value {
        return LLVM::ExtractElementOp::create(*this, value, i32(index));
      });
}

void Emitter::when(Value condition, function_ref<void()> body) {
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
