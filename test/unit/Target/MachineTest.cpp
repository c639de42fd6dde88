//===- MachineTest.cpp - Machine descriptions -----------------------------===//

#include "gpuc/Target/Machine.h"

#include <gtest/gtest.h>

namespace gpuc {
namespace {

TEST(Machine, IsFoundByItsExactName) {
  ASSERT_NE(Machine::lookup("sm_90a"), nullptr);
  EXPECT_EQ(Machine::lookup("sm_90"), nullptr);
  for (const Machine &machine : Machine::all())
    EXPECT_EQ(Machine::lookup(machine.name), &machine);
}

// A designated initialiser leaves a forgotten field at zero, and costs divide
// by it.
TEST(Machine, LeavesNoFigureOut) {
  for (const Machine &m : Machine::all()) {
    for (int64_t limit :
         {int64_t{m.ptxVersion}, m.sharedBytesPerCTA, m.registersPerSM,
          m.maxRegistersPerThread, m.maxWarpsPerCTA})
      EXPECT_GT(limit, 0) << m.name.str();
    for (Figure figure :
         {m.mmaFlopsPerCycle16, m.fmaPerCycle, m.aluPerCycle, m.sfuPerCycle,
          m.sharedBytesPerCycle, m.sharedLatency, m.aluLatency, m.mmaIssue,
          m.mmaLatency, m.barrierLatency, m.copyIssue, m.loadBytesPerCycle,
          m.loadLatency, m.queuedMmas})
      EXPECT_GT(figure.value, 0) << m.name.str();
  }
}

} // namespace
} // namespace gpuc
