// Every kind of store, for tests that must hold on all of them.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/testing.h"
#include "mongodb/options.h"
#include "store/s3/options.h"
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

// On the servers that scripts/test has started. Their `uri` and `endpoint` are empty where there is none.
MongoOptions TestMongoDatabase(const std::string& name);
// With a new prefix. It takes even small chunks.
S3Options TestObjectStorage();

// An empty store of the named kind, on a clock that only the test moves. It is deleted with this object.
// A kind that ends in "_s3" has that layer on top.
class TestStore {
 public:
  explicit TestStore(const std::string& kind);
  ~TestStore();

  // The same store, as another process would open it. Requires: it is a shared one.
  std::unique_ptr<Store> OpenAgain() const;

  ManualClock clock;
  ScratchFolder folder;
  std::unique_ptr<Store> store;

 private:
  const std::string kind_;
  const std::string database_;
};

// Those that processes can share. MongoDB is left out unless SAKIA_TEST_MONGODB names a replica set.
std::vector<std::string> SharedStoreKinds();
std::vector<std::string> AllStoreKinds();
// Those, and each shared one under S3 if SAKIA_TEST_S3 names a server.
std::vector<std::string> StoreKindsWithS3();

// How many seeds a property test runs on a kind of store, times SAKIA_TEST_EFFORT if that is set. The
// algorithms are the same on all, so the slower stores get fewer.
uint64_t SeedCount(std::string_view kind, uint64_t in_memory);

// Derive a suite from this, and run it with SAKIA_TEST_ON_EVERY_STORE(Suite).
class StoreTest : public ::testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Snapshot> Read() { return Must(store_.Read()); }

  TestStore owner_{GetParam()};
  ManualClock& clock_ = owner_.clock;
  Store& store_ = *owner_.store;
};

#define SAKIA_TEST_ON_EVERY_STORE(suite)                                        \
  INSTANTIATE_TEST_SUITE_P(Stores, suite, ::testing::ValuesIn(AllStoreKinds()), \
                           [](const auto& test) { return test.param; })

}  // namespace sakia
