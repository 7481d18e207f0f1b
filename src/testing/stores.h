// Every kind of store, for tests that must hold on all of them.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/testing.h"
#include "store/store.h"

namespace sakia {

// A new folder, deleted with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// An empty store of the named kind, on a clock that only the test moves.
struct TestStore {
  explicit TestStore(std::string_view kind);

  ManualClock clock;
  ScratchFolder folder;
  std::unique_ptr<Store> store;
};

// How many seeds a property test runs: `usual`, times SAKIA_TEST_EFFORT if that is set.
uint64_t SeedCount(uint64_t usual);

// Derive a suite from this, and run it with SAKIA_TEST_ON_EVERY_STORE(Suite).
class StoreTest : public ::testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Snapshot> Read() { return Must(store_.Read()); }

  TestStore owner_{GetParam()};
  ManualClock& clock_ = owner_.clock;
  Store& store_ = *owner_.store;
};

#define SAKIA_TEST_ON_EVERY_STORE(suite)                                           \
  INSTANTIATE_TEST_SUITE_P(Stores, suite, ::testing::Values("memory", "embedded"), \
                           [](const auto& test) { return test.param; })

}  // namespace sakia
