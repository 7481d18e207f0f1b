// What store.h promises between two processes, on the stores that they can share.
#include <future>
#include <thread>

#include "testing/inspect.h"
#include "testing/stores.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

class SharedStore : public StoreTest {
 protected:
  const std::unique_ptr<Store> other_ = owner_.OpenAgain();
  const StreamId stream_ = Must(store_.CreateStream());
  const Fence fence_ = Must(store_.AcquireLease(stream_, 10s));
};

INSTANTIATE_TEST_SUITE_P(Stores, SharedStore, ::testing::ValuesIn(SharedStoreKinds()),
                         [](const auto& test) { return test.param; });

TEST_P(SharedStore, AnotherProcessTakesOverOnlyOnceTheLeaseHasEnded) {
  EXPECT_EQ(other_->AcquireLease(stream_, 10s).status().code(), Code::kFenced);
  clock_.Advance(10s);
  const Fence successor = Must(other_->AcquireLease(stream_, 10s));
  EXPECT_EQ(store_.Write(fence_, {.stream = {stream_, "stale"}}).code(), Code::kFenced);
  EXPECT_EQ(store_.ReserveOpIds(fence_, 1).status().code(), Code::kFenced);
  EXPECT_EQ(store_.RenewLease(fence_, 10s).code(), Code::kFenced);
  ASSERT_OK(other_->Write(successor, {.stream = {stream_, "fresh"}}));
  EXPECT_EQ(Must(Read()->Streams()).at(0).log_name, "fresh");
}

TEST_P(SharedStore, NoCommitLandsAfterATakeoverThatRacedIt) {
  Fence fence = fence_;
  for (int round = 0; round < 10; ++round) {
    std::atomic<uint64_t> written = 0;
    std::jthread writer([&, resume = Must(Read()->Streams()).at(0).resume]() mutable {
      for (;; ++resume.changes, ++written) {
        const ResumePoint next{.changes = resume.changes + 1};
        if (!store_.Write(fence, {resume, {.id = stream_, .resume = next}}).ok()) return;
      }
    });
    while (written < 3) std::this_thread::yield();
    Must(other_->AcquireLease(stream_, 10s, Claim::kAtOnce));
    const ResumePoint at_takeover = Must(Must(other_->Read())->Streams()).at(0).resume;
    writer.join();
    fence = Must(store_.AcquireLease(stream_, 10s, Claim::kAtOnce));
    EXPECT_EQ(Must(Read()->Streams()).at(0).resume, at_takeover);
  }
}

TEST_P(SharedStore, ProcessesNeverReserveTheSameOpId) {
  const auto reserve = [](Store& store) {
    const Fence fence = Must(store.AcquireLease(Must(store.CreateStream()), 10s));
    std::vector<OpId> ids(30);
    for (OpId& id : ids) id = Must(store.ReserveOpIds(fence, 1));
    return ids;
  };
  auto theirs = std::async(std::launch::async, [&] { return reserve(*other_); });
  std::set<OpId> all;
  for (const auto& ids : {reserve(store_), theirs.get()}) all.insert(ids.begin(), ids.end());
  EXPECT_EQ(all.size(), 60U);
}

TEST_P(SharedStore, TheListenerHearsOfAnotherProcessesWrites) {
  struct Listener : StoreListener {
    void OnCommit(const Commit& /*commit*/) override { ADD_FAILURE() << "it is not this process's"; }
    void OnCheckpoint() override {
      checkpoint.set_value(Must(Must(store->Read())->Streams()).at(0).checkpoint.op);
    }
    void OnWriteCheckpoints(std::span<const ClientId> clients) override {
      number.set_value(Must(Must(store->Read())->WriteCheckpointOf(clients[0])).number);
    }
    void OnReconnect() override {}
    Store* store = nullptr;
    std::promise<OpId> checkpoint;
    std::promise<uint64_t> number;
  } listener;
  listener.store = other_.get();
  ASSERT_OK(store_.Write(fence_, {.stream = {.id = stream_, .active = ConfigId{1}}}));
  other_->Listen(&listener);
  EXPECT_OK(
      store_.Write(fence_, {.stream = {.id = stream_, .active = ConfigId{1}, .checkpoint = {OpId{4}}}}));
  Must(store_.SaveWriteCheckpoints(std::array{WriteCheckpointRequest{ClientId::Of("u", "c"), 7}}, {}));

  auto checkpoint = listener.checkpoint.get_future();
  auto number = listener.number.get_future();
  const bool heard = checkpoint.wait_for(2min) == std::future_status::ready &&
                     number.wait_for(2min) == std::future_status::ready;
  other_->Listen(nullptr);
  ASSERT_TRUE(heard);
  EXPECT_EQ(checkpoint.get(), OpId{4});
  EXPECT_EQ(number.get(), 7U);
}

}  // namespace
}  // namespace sakia
