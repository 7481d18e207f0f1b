// The S3 layer over a store in memory, against a real object store. The contract suite covers it on the
// others.
#include "store/s3/offloading_store.h"

#include <netinet/in.h>
#include <unistd.h>

#include "compact/compactor.h"
#include "store/s3/note.h"
#include "store/s3/object_store.h"
#include "testing/faulty_store.h"
#include "testing/inspect.h"
#include "testing/served_history.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAreArray;

class Offloading : public ::testing::Test {
 protected:
  void SetUp() override {
    if (options_.endpoint.empty()) GTEST_SKIP() << "SAKIA_TEST_S3 names no server";
    objects_ = Must(ObjectStore::Make(options_));
    auto faulty = std::make_unique<FaultyStore>(inner_);
    faulty_ = faulty.get();
    store_ = Must(OffloadToS3(std::move(faulty), options_));
    history_.emplace(*store_);
    history_->Put("members", "m", "p0", "u0");
  }

  void PutTasks(const std::string& text) {
    for (int i = 0; i < 20; ++i) history_->Put("tasks", std::to_string(i), fmt::format("p{}", i % 2), text);
    history_->Commit();
  }

  Status Compact() {
    return Compactor(*store_, {}, {.parameter_indexes = false}, Compactor::Mode::kOnce, owner_.clock)
        .Wait(10min, {})
        .value();
  }

  std::vector<std::string> References() {
    std::vector<std::string> names;
    ChunkReader reader;
    for (const BucketId& bucket : AllBuckets(inner_, history_->stream())) {
      for (const Chunk& chunk : AllChunks(inner_, bucket)) {
        Must(reader.Open(chunk));
        if (const auto reference = reader.reference())
          names.push_back(s3::ObjectName(bucket.definition, reference->object));
      }
    }
    return names;
  }

  void ExpectExactObjectsAndRows() {
    EXPECT_THAT(Must(objects_->List("")), AllOf(Not(IsEmpty()), UnorderedElementsAreArray(References())));
    Hub hub(*store_, {"public"});
    TestClient client("u0", ChecksAgainst(*history_, "u0"));
    client.Connect(hub);
    client.Sync();
    EXPECT_EQ(client.rows().size(), 10U);
  }

  ChunkRange FirstRange() { return {AllBuckets(inner_, history_->stream()).at(0), kNoOp, kLastOp}; }
  Status ReadFrom(Snapshot& snapshot) { return snapshot.Chunks(std::array{FirstRange()}, SIZE_MAX).status(); }
  Status Refusal() { return OffloadToS3(std::make_unique<FaultyStore>(inner_), options_).status(); }

  S3Options options_ = TestObjectStorage();
  TestStore owner_{"memory"};
  Store& inner_ = *owner_.store;
  std::unique_ptr<ObjectStore> objects_;
  FaultyStore* faulty_ = nullptr;
  std::unique_ptr<Store> store_;
  std::optional<History> history_;
};

TEST_F(Offloading, CompactionLeavesExactlyTheObjectsThatAreNamedWhereverItIsCutShort) {
  for (const Fault fault : {Fault::kWriteLost, Fault::kReplyLost}) {
    for (uint64_t write = 0;; ++write) {
      SCOPED_TRACE(write);
      PutTasks(fmt::format("{} {}", Number(fault), write));
      faulty_->CrashAt(write, fault);
      const bool survived = Compact().ok();
      faulty_->CrashAt(1'000'000, fault);
      owner_.clock.Advance(2min);
      ASSERT_OK(Compact());
      ExpectExactObjectsAndRows();
      if (!survived) continue;
      ASSERT_GT(write, 2U);
      break;
    }
  }
}

TEST_F(Offloading, AnUploadOutlivesCollectionForAsLongAsItsCommitMayLand) {
  PutTasks("one");
  uint64_t deleted = 0;
  bool collecting = false;
  faulty_->BeforeEachCall([&] {
    if (std::exchange(collecting, true)) return;
    owner_.clock.Advance(1000h);
    EXPECT_OK(store_->CollectGarbage(history_->stream(), deleted));
    collecting = false;
  });
  PutTasks("two");
  faulty_->BeforeEachCall([] {});
  EXPECT_EQ(deleted, 0U);
  ASSERT_OK(store_->CollectGarbage(history_->stream(), deleted));
  ExpectExactObjectsAndRows();
}

TEST_F(Offloading, TheUploadsOfAFencedWriterAreCollected) {
  PutTasks("one");
  const std::string data(100, 'x');
  ChunkWriter writer;
  writer.Start({});
  writer.Add({.id = history_->checkpoints().back(), .kind = OpKind::kPut, .data = data});
  const Commit late{.stream = {history_->stream()}, .buckets = {{FirstRange().bucket, {}, writer.Finish()}}};
  EXPECT_EQ(store_->Write({history_->stream(), 0}, late).code(), Code::kFenced);
  uint64_t deleted = 0;
  ASSERT_OK(store_->CollectGarbage(history_->stream(), deleted));
  EXPECT_GE(deleted, 1U);
  ExpectExactObjectsAndRows();
}

TEST_F(Offloading, AReaderThatCompactionOvertookIsToldToReadAgain) {
  PutTasks("one");
  PutTasks("two");
  const auto old = Must(store_->Read());
  ASSERT_OK(Compact());
  EXPECT_EQ(ReadFrom(*old).code(), Code::kStale);
  EXPECT_OK(ReadFrom(*Must(store_->Read())));
}

TEST_F(Offloading, AMissingOrDamagedObjectIsAnErrorAndChecksumsNeedNone) {
  PutTasks("one");
  for (const std::string& name : References())
    Must(objects_->Put(name, Must(objects_->Get(name))->append("!")));
  EXPECT_THAT(ReadFrom(*Must(store_->Read())).message(), HasSubstr("is damaged"));
  Must(objects_->Delete(References()));
  EXPECT_THAT(ReadFrom(*Must(store_->Read())).message(), HasSubstr("is missing"));

  const auto lists = Must(Must(store_->Read())->Directories(std::array{FirstRange()}, 1));
  ChunkReader reader;
  ASSERT_OK(reader.Open(lists.at(0).at(0)));
  EXPECT_EQ(reader.TotalsThrough(kLastOp).ops, 10U);
  EXPECT_THAT(reader.LoadRows().message(), HasSubstr("no `storage.object_storage`"));
}

TEST_F(Offloading, SmallChunksStayInline) {
  options_.inline_threshold_bytes = S3Options().inline_threshold_bytes;
  history_.reset();
  store_ = Must(OffloadToS3(std::make_unique<FaultyStore>(inner_), options_));
  history_.emplace(*store_);
  PutTasks("one");
  EXPECT_THAT(Must(objects_->List("")), IsEmpty());
  PutTasks(std::string(2000, 'x'));
  EXPECT_EQ(References().size(), 2U);
}

TEST_F(Offloading, ARetiredStreamTakesItsObjectsAlong) {
  PutTasks("one");
  history_->Retire();
  ASSERT_OK(Compact());
  EXPECT_THAT(Must(objects_->List("")), IsEmpty());
}

TEST_F(Offloading, WrongOptionsAreRefusedWithTheirCure) {
  options_.bucket = "absent";
  EXPECT_THAT(Refusal().message(), HasSubstr("Create the bucket absent"));
  options_.secret_access_key = "not-the-secret";
  EXPECT_EQ(Refusal().code(), Code::kMisconfigured);
  EXPECT_THAT(Refusal().message(), AllOf(HasSubstr("`secret_access_key`"), Not(HasSubstr("not-the-secret"))));
  options_.endpoint = "ftp://127.0.0.1";
  EXPECT_THAT(Refusal().message(), HasSubstr("like https://host:port"));
}

TEST_F(Offloading, ASilentServerTimesOut) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  ASSERT_EQ(bind(listener, generic, size) | listen(listener, 1) | getsockname(listener, generic, &size), 0);
  options_.endpoint = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  options_.silence_timeout = 1s;
  const Status status = Refusal();
  close(listener);
  EXPECT_EQ(status.code(), Code::kUnavailable);
  EXPECT_THAT(status.message(), HasSubstr("Timeout"));
}

}  // namespace
}  // namespace sakia
