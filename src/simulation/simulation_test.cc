#include "simulation/simulation.h"

#include <cstdlib>

#include "base/log.h"
#include "testing/stores.h"

namespace sakia {
namespace {

class SimulationTest : public ::testing::Test {
 protected:
  SimulationTest() { ConfigureLog(LogLevel::kError, LogFormat::kText); }
};

TEST_F(SimulationTest, ClientsOnlyEverHoldStatesThatTheSourceHad) {
  const char* given = std::getenv("SAKIA_TEST_SEED");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  const uint64_t first = given != nullptr ? std::stoull(given) : 0;
  const uint64_t seeds = SeedCount("memory", 500);
  Outcome total;
  for (uint64_t seed = first; seed < first + seeds; ++seed) {
    EXPECT_NO_THROW(Simulate(seed, total));
    ASSERT_FALSE(HasFailure()) << "To replay it, set SAKIA_TEST_SEED=" << seed;
  }
  for (const auto& [count, what] : {std::pair{total.checkpoints, "checkpoints"},
                                    {total.crashes, "crashes"},
                                    {total.fenced_jobs, "fenced jobs"},
                                    {total.deploys, "deploys"},
                                    {total.takeovers, "takeovers"},
                                    {total.write_checkpoints, "write checkpoints"},
                                    {total.rows_compacted, "rows compacted"},
                                    {total.entries_compacted, "entries compacted"}}) {
    fmt::print("{} {} in {} seeds\n", count, what, seeds);
    EXPECT_GT(count, seeds / 10);  // Otherwise it has shown little.
  }
}

TEST_F(SimulationTest, ASeedReplaysExactly) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Outcome first;
    Outcome second;
    Simulate(seed, first);
    Simulate(seed, second);
    EXPECT_EQ(first, second);
  }
}

}  // namespace
}  // namespace sakia
