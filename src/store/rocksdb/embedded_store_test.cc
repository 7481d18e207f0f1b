// What is particular to the embedded store: its folder.
#include "store/rocksdb/embedded_store.h"

#include <fstream>

#include "testing/history.h"
#include "testing/inspect.h"
#include "testing/stores.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

TEST(EmbeddedStore, KeepsEverythingButLeasesWhenReopened) {
  TestStore owner("embedded");
  std::mt19937_64 random(1);
  History history(*owner.store);
  history.Scribble(random, 50);
  const OpId checkpoint = history.Commit();
  const BucketId bucket = AllBuckets(*owner.store, history.stream()).at(0);
  const std::vector<OwnedOp> ops = AllOps(*owner.store, bucket);

  owner.store.reset();
  const auto store = Must(OpenEmbeddedStore(owner.folder.path(), owner.clock));
  EXPECT_EQ(AllOps(*store, bucket), ops);
  const Fence fence = Must(store->AcquireLease(history.stream(), 10s));
  EXPECT_EQ(fence.epoch, 2U);
  EXPECT_GT(Must(store->ReserveOpIds(fence, 1)), checkpoint);
  EXPECT_GT(Must(store->CreateStream()), history.stream());
}

TEST(EmbeddedStore, RefusesAFolderInUse) {
  const TestStore owner("embedded");
  const Status status = OpenEmbeddedStore(owner.folder.path(), owner.clock).status();
  EXPECT_EQ(status.code(), Code::kFenced);
  EXPECT_THAT(status.message(), HasSubstr("in use by another Sakia process"));
}

TEST(EmbeddedStore, LeavesANewerFormatUntouched) {
  const ScratchFolder folder;
  std::filesystem::create_directory(folder.path());
  std::ofstream(folder.path() / "FORMAT") << "sakia embedded store, format 999\n";
  const Status status = OpenEmbeddedStore(folder.path(), SystemClock()).status();
  EXPECT_EQ(status.code(), Code::kMisconfigured);
  EXPECT_THAT(status.message(), HasSubstr("Upgrade Sakia"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(EmbeddedStore, SaysWhyAFolderCannotBeMade) {
  const Status status = OpenEmbeddedStore("/dev/null/data", SystemClock()).status();
  EXPECT_EQ(status.code(), Code::kMisconfigured);
  EXPECT_THAT(status.message(), HasSubstr("storage.path"));
}

}  // namespace
}  // namespace sakia
