#include "sync/session.h"

#include "sync/hub.h"
#include "testing/faulty_store.h"
#include "testing/served_history.h"

namespace sakia {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class SessionTest : public ServedHistoryTest {
 protected:
  void PutManyTasks(int count) {
    for (int i = 0; i < count; ++i) history_.Put("tasks", "t" + std::to_string(i), "p0", "text");
  }

  uint64_t RequestWriteCheckpoint(const Position& position) {
    return Must(store_.SaveWriteCheckpoints(std::array{WriteCheckpointRequest{ClientId::Of("u0", "device")}},
                                            position))
        .at(0);
  }
};

SAKIA_TEST_ON_EVERY_STORE(SessionTest);

TEST_P(SessionTest, NothingIsServedBeforeTheFirstCheckpoint) {
  history_.Put("notices", "n", "", "hello");
  history_.Flush();
  TestClient& client = Connect("u0");
  EXPECT_THAT(client.Sync(), IsEmpty());
  EXPECT_EQ(client.last_step(), Session::Step::kNoConfig);
}

TEST_P(SessionTest, UrgentBucketsCompleteFirstAndDiffsCarryOnlyChanges) {
  history_.Put("members", "m", "p0", "u0");
  history_.Put("tasks", "t", "p0", "one");
  history_.Commit();
  TestClient& client = Connect("u0");
  EXPECT_THAT(client.Sync(),
              ElementsAre("checkpoint", "partial_checkpoint_complete", "data", "checkpoint_complete"));

  history_.Put("tasks", "t", "p0", "two");
  history_.Commit();
  EXPECT_THAT(client.Sync(), ElementsAre("checkpoint_diff", "data", "checkpoint_complete"));

  history_.Delete("members", "m");
  history_.Commit();
  EXPECT_THAT(client.Sync(), ElementsAre("checkpoint_diff", "checkpoint_complete"));
  EXPECT_THAT(client.rows(), IsEmpty());
}

TEST_P(SessionTest, ACommitWakesOnlyThoseItAffectsAndIsReadOnce) {
  for (const std::string user : {"u0", "u1", "u2"})
    history_.Put("members", user, user == "u2" ? "p1" : "p0", user);
  history_.Commit();
  FaultyStore counted(store_);
  Hub hub(counted, {"public"});
  TestClient first = MakeClient("u0");
  TestClient second = MakeClient("u1");
  TestClient bystander = MakeClient("u2");
  for (TestClient* client : {&first, &second, &bystander}) {
    client->Connect(hub);
    client->Sync();
  }

  const int wakes = bystander.wakes();
  history_.Put("tasks", "t", "p0", "one");
  history_.Put("members", "stranger", "p1", "u9");
  history_.Commit();
  ASSERT_OK(hub.Refresh());
  EXPECT_EQ(bystander.wakes(), wakes);
  first.Sync();
  const uint64_t reads = counted.records_read();
  EXPECT_THAT(second.Sync(), Contains("data"));
  EXPECT_EQ(counted.records_read(), reads);
}

TEST_P(SessionTest, AGrantOrARevocationCostsItsOwnRow) {
  for (int i = 0; i < 500; ++i) history_.Put("members", fmt::format("m{}", i), fmt::format("p{}", i), "u0");
  history_.Put("tasks", "new", "granted", "text");
  history_.Put("tasks", "old", "p7", "text");
  history_.Commit();
  FaultyStore counted(store_);
  Hub hub(counted, {"public"});
  TestClient client = MakeClient("u0");
  client.Connect(hub);
  client.Sync();

  const uint64_t reads = counted.records_read();
  history_.Put("members", "m500", "granted", "u0");
  history_.Delete("members", "m7");
  const OpId changed = history_.Commit();
  ASSERT_OK(hub.Refresh());
  client.Sync();
  EXPECT_EQ(client.checkpoint(), changed);
  EXPECT_LT(counted.records_read() - reads, 30U);
}

TEST_P(SessionTest, AFirstCheckpointIsTheStoresLatestEvenIfTheHubMissedIt) {
  Hub deaf(store_, {"public"});
  history_.Commit();
  ASSERT_OK(deaf.Refresh());
  history_.Put("notices", "n", "", "hello");
  const OpId latest = history_.Commit();
  TestClient client = MakeClient("u0");
  client.Connect(deaf);
  client.Sync();
  EXPECT_EQ(client.checkpoint(), latest);
}

TEST_P(SessionTest, ANewerCheckpointCutsIntoALongDownloadOnlyIfItMatters) {
  history_.Put("members", "m", "p0", "u0");
  PutManyTasks(6000);
  history_.Commit();
  TestClient& client = Connect("u0");
  while (client.ops_received() < 1000) client.Pull();

  history_.Put("tasks", "elsewhere", "p1", "text");
  history_.Commit();
  while (client.ops_received() < 3000) client.Pull();
  history_.Put("notices", "n", "", "urgent");
  history_.Commit();
  std::vector<std::string> lines = client.Sync();
  lines.erase(std::ranges::unique(lines).begin(), lines.end());
  EXPECT_THAT(lines, ElementsAre("checkpoint_diff", "data", "partial_checkpoint_complete", "data",
                                 "checkpoint_complete"));
  EXPECT_EQ(client.ops_received(), 6001U);
}

TEST_P(SessionTest, AWriteCheckpointComesWithTheFirstCheckpointPastIt) {
  history_.Commit();
  TestClient& client = Connect("u0");
  client.Sync();
  EXPECT_EQ(RequestWriteCheckpoint(history_.next_position()), 1U);
  EXPECT_THAT(client.Sync(), IsEmpty());
  history_.Commit();
  EXPECT_THAT(client.Sync(), ElementsAre("checkpoint_diff", "checkpoint_complete"));
  EXPECT_EQ(client.write_checkpoint(), 1U);

  // Later diffs repeat it, and replication may pass a position before its record is saved.
  history_.Put("notices", "n", "", "hello");
  history_.Commit();
  client.Sync();
  EXPECT_EQ(client.write_checkpoint(), 1U);
  RequestWriteCheckpoint(history_.position());
  client.Sync();
  EXPECT_EQ(client.write_checkpoint(), 2U);
}

TEST_P(SessionTest, MoreChangesThanTheHubReadsStillArrive) {
  history_.Put("members", "m", "p0", "u0");
  history_.Commit();
  TestClient& client = Connect("u0");
  client.Sync();
  for (int i = 0; i < 1500; ++i) {
    const std::string other = "x" + std::to_string(i);
    history_.Put("tasks", other, other, "text");
    history_.Put("members", other, other, other);
  }
  history_.Put("tasks", "t", "p0", "last");
  history_.Put("members", "granted", "x7", "u0");
  history_.Commit();
  client.Sync();
  EXPECT_EQ(client.rows().size(), 2U);
}

TEST_P(SessionTest, EndsWhenAnotherConfigTakesOver) {
  history_.Commit();
  TestClient& client = Connect("u0");
  client.Sync();
  History successor(store_);
  EXPECT_THAT(client.Sync(), IsEmpty());
  successor.Commit();
  client.Sync();
  EXPECT_EQ(client.last_step(), Session::Step::kEnded);
}

TEST_P(SessionTest, SlowAndReconnectingClientsOnlyEverCompleteRealStates) {
  std::mt19937_64 random(7);
  history_.Commit();
  const std::array clients = {&Connect("u0"), &Connect("u1")};
  for (uint64_t round = 0; round < 200 && !HasFailure(); ++round) {
    history_.Scribble(random, 3);
    for (TestClient* client : clients) {
      if (random() % 10 == 0) client->Connect(hub_);
      for (uint64_t pulls = random() % 4; pulls > 0; --pulls) client->Pull();
    }
  }
  const OpId last = history_.Commit();
  for (TestClient* client : clients) client->Sync();
  EXPECT_EQ(clients[0]->rows(), history_.Expected("u0", last));
  EXPECT_EQ(clients[1]->rows(), history_.Expected("u1", last));
}

}  // namespace
}  // namespace sakia
