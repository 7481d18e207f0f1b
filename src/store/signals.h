// How a shared store's listener hears of other processes' writes.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "base/random.h"
#include "store/store.h"

namespace sakia {

// One subscription to a database's notifications. One thread at a time.
class SignalFeed {
 public:
  struct Signal {
    uint64_t stamp = 0;
    std::optional<ClientId> client;  // Whose write checkpoint was saved. Nothing for a commit.
  };

  virtual ~SignalFeed() = default;
  // Waits a short while for some. An error, which a silent link also gives in time, ends the subscription.
  virtual Result<std::vector<Signal>> Next(const std::stop_token& stop) = 0;
};

// Tells the listener of this process's writes directly, and of others' through a feed that it keeps open.
class Signals {
 public:
  using Subscribe = std::function<Result<std::unique_ptr<SignalFeed>>(const std::stop_token&)>;

  // The feed is first opened once `is_wanted`, and the listener is then told to catch up.
  explicit Signals(
      Subscribe subscribe, std::function<bool()> is_wanted = [] { return true; })
      : subscribe_(std::move(subscribe)), is_wanted_(std::move(is_wanted)) {}

  // As Store::Listen.
  void Listen(StoreListener* listener);

  // To be sent with a write. No two are equal, and this process knows its own.
  uint64_t NewStamp() { return (origin_ << 32) | ++stamps_; }

  void Committed(const Commit& commit) const;
  void Saved(std::span<const WriteCheckpointRequest> requests) const;

 private:
  // Null if stopped.
  std::unique_ptr<SignalFeed> AwaitFeed(const std::stop_token& stop);
  void Follow(std::unique_ptr<SignalFeed> feed, const std::stop_token& stop);
  Status Relay(SignalFeed& feed, const std::stop_token& stop);

  const Subscribe subscribe_;
  const std::function<bool()> is_wanted_;
  const uint64_t origin_ = RandomNumber() >> 32;
  std::atomic<uint32_t> stamps_ = 0;
  StoreListener* listener_ = nullptr;
  std::jthread thread_;
};

}  // namespace sakia
