// Whole jobs, on real threads, against a source that never keeps still and a store that keeps failing.
#include "replicate/job.h"

#include "base/log.h"
#include "compact/cleanup.h"
#include "replicate/deploy.h"
#include "testing/fake_source.h"
#include "testing/faulty_store.h"
#include "testing/inspect.h"
#include "testing/stores.h"

namespace sakia {
namespace {

// Every revision selects all rows. Odd ones change one definition, and even ones the other.
std::string Config(int revision) {
  return fmt::format(R"(
config: {{edition: 3}}
streams:
  work: {{query: SELECT * FROM tasks WHERE project = auth.user_id() AND id != '{}'}}
  notices: {{query: SELECT * FROM notices WHERE id != '{}'}}
)",
                     (revision + 1) / 2, revision / 2);
}

std::set<DefinitionId> DefinitionsOf(const ConfigRecord& config) {
  std::set<DefinitionId> ids;
  for (const DefinitionRecord& definition : config.definitions) ids.insert(definition.id);
  return ids;
}

// Compares every checkpoint, as it is stored, with what the source held at its position.
class Auditor final : public StoreListener {
 public:
  Auditor(Store& store, StreamId stream, FakeSource& source)
      : store_(store), stream_(stream), source_(source) {
    store_.Listen(this);
  }
  ~Auditor() override { store_.Listen(nullptr); }

  std::stop_token done() const { return done_.get_token(); }
  int checkpoints() const { return checkpoints_; }

  void OnWriteCheckpoints(std::span<const ClientId> /*clients*/) override {}

  void OnCheckpoint() override {}
  void OnReconnect() override {}

  void OnCommit(const Commit& /*commit*/) override {
    const StreamRecord stream = Must(ReadStream(store_, stream_));
    // The first copy must leave most of the transactions for later.
    if (stream.active || ++early_commits_ <= 10) source_.Release(3);
    if (!stream.active) return;
    EXPECT_GE(stream.checkpoint.op, last_.op);
    EXPECT_GE(stream.checkpoint.position, last_.position);
    checkpoints_ += std::exchange(last_, stream.checkpoint) != stream.checkpoint ? 1 : 0;
    EXPECT_EQ(StoredRows(stream), source_.RowsAt(last_.position));
    if ((source_.IsFinal(last_.position) && !stream.building) || ::testing::Test::HasFailure())
      done_.request_stop();
  }

 private:
  FakeSource::Rows StoredRows(const StreamRecord& stream) {
    const std::set<DefinitionId> served = DefinitionsOf(Must(ReadConfigs(store_, stream)).front());
    FakeSource::Rows rows;
    for (const BucketId& bucket : AllBuckets(store_, stream_)) {
      if (!served.contains(bucket.definition)) continue;
      BucketContent content;
      for (const OwnedOp& op : AllOps(store_, bucket)) {
        if (op.id <= last_.op) content.Apply(op);
      }
      for (const auto& [row, data] : content.rows) rows.insert(row.substr(0, row.find(' ') + 1) + data);
    }
    return rows;
  }

  Store& store_;
  const StreamId stream_;
  FakeSource& source_;
  Checkpoint last_;
  int checkpoints_ = 0;
  int early_commits_ = 0;
  std::stop_source done_;
};

class JobTest : public ::testing::TestWithParam<std::string> {};
SAKIA_TEST_ON_EVERY_STORE(JobTest);

TEST_P(JobTest, EveryCheckpointIsAStateThatTheSourceHadWhereverTheJobCrashes) {
  ConfigureLog(LogLevel::kError, LogFormat::kText);
  int crashes = 0;
  int checkpoints = 0;
  int deploys = 0;
  const uint64_t seeds = SeedCount(GetParam(), 180);
  for (uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    TestStore owner(GetParam());
    FakeSource source(seed, /*transactions=*/120);
    int revision = 0;
    const StreamId stream = Must(Deploy(*owner.store, source, Config(revision))).id;
    const Auditor auditor(*owner.store, stream, source);

    const JobOptions options{{.max_batch_bytes = 1 + (random() % 30'000),
                              .idle_commit_interval = Duration::zero(),
                              .heartbeat_interval = Duration::zero()}};
    while (!auditor.done().stop_requested()) {
      FaultyStore store(*owner.store);
      store.CrashAt(2 + (random() % 20), random() % 2 == 0 ? Fault::kWriteLost : Fault::kReplyLost);
      const Status status = RunJob(store, source, stream, options, owner.clock, auditor.done());
      ASSERT_THAT(status.code(), ::testing::AnyOf(Code::kUnavailable, Code::kStale, Code::kCancelled))
          << status.message();
      crashes += status.code() == Code::kUnavailable ? 1 : 0;
      owner.clock.Advance(std::chrono::minutes(1));

      CleanupStats stats;
      ASSERT_OK(CleanUp(*owner.store, {}, [] { return Status(); }, stats));
      const bool may_deploy =
          !Must(ReadStream(*owner.store, stream)).building && !auditor.done().stop_requested();
      if (may_deploy && (revision == 0 || random() % 2 == 0)) {
        ASSERT_EQ(Must(Deploy(*owner.store, source, Config(++revision))).id, stream);
      }
    }
    deploys += revision;
    const std::vector<ConfigRecord> configs = Must(Must(owner.store->Read())->Configs(stream));
    ASSERT_EQ(configs.size(), 1U);
    for (const BucketId& bucket : AllBuckets(*owner.store, stream))
      EXPECT_TRUE(DefinitionsOf(configs[0]).contains(bucket.definition));
    checkpoints += auditor.checkpoints();
  }
  // Otherwise the test has shown little.
  EXPECT_GT(crashes, seeds / 2);
  EXPECT_GT(checkpoints, 2 * seeds);
  EXPECT_GT(deploys, seeds / 8);
}

}  // namespace
}  // namespace sakia
