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
  const uint64_t seeds = SeedCount("memory", 100);
  Outcome total;
  for (uint64_t seed = first; seed < first + seeds; ++seed) {
    EXPECT_NO_THROW(Simulate(seed, total));
    ASSERT_FALSE(HasFailure()) << "To replay it, set SAKIA_TEST_SEED=" << seed;
  }
  fmt::print(
      "{} seeds: {} checkpoints, {} crashes, {} fenced jobs, {} deploys; {} rows and {} entries compacted\n",
      seeds, total.checkpoints, total.crashes, total.fenced_jobs, total.deploys, total.rows_compacted,
      total.entries_compacted);
  // Otherwise it has shown little.
  for (const uint64_t count : {total.checkpoints, total.crashes, total.fenced_jobs, total.deploys,
                               total.rows_compacted, total.entries_compacted})
    EXPECT_GT(count, seeds);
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
