//===- RegistersTest.cpp - Sharing the register file ----------------------===//

#include "gpuc/Target/Registers.h"

#include <gtest/gtest.h>

using namespace gpuc;

// A warpgroup that asks for more than the others give up waits for ever.
TEST(Registers, BudgetsAddUpToWhatTheCtaStartsWith) {
  for (const Machine &machine : Machine::all()) {
    for (unsigned groups = 2; groups <= 4; ++groups) {
      for (unsigned least : {tmaRegisters, tightCopyRegisters, copyRegisters}) {
        RegisterBudget budget = splitRegisters(machine, groups, least);
        unsigned entry = entryRegisters(machine, groups + 1);
        EXPECT_EQ(budget.helper + groups * budget.compute,
                  (groups + 1) * entry);
        EXPECT_LE((groups + 1) * entry * threadsPerGroup,
                  machine.registersPerSM);
        EXPECT_EQ(budget.helper % 8, 0U);
        EXPECT_EQ(budget.compute % 8, 0U);
        EXPECT_GE(budget.helper, least);
        EXPECT_LE(budget.helper, entry);
      }
    }
  }
}

TEST(Registers, TwoWarpgroupsHaveNothingToTrade) {
  RegisterBudget budget = splitRegisters(*Machine::lookup("sm_90a"), 1);
  EXPECT_EQ(budget.helper, 255U);
  EXPECT_EQ(budget.compute, 255U);
}
