// A strict client on a Session: it applies lines as the SDKs do, and fails the test on anything they would
// refuse.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "sync/session.h"
#include "testing/inspect.h"

namespace sakia {

class TestClient {
 public:
  using Rows = std::set<std::string>;  // "table id json"
  // Called with the rows at each completed checkpoint.
  using Check = std::function<void(OpId checkpoint, const Rows& rows)>;

  TestClient(std::string user, Check check) : user_(std::move(user)), check_(std::move(check)) {}

  // From the positions reached so far.
  void Connect(Hub& hub);
  // One call of the session, unless it is idle and has not been woken. False if there was nothing to do.
  bool Pull();
  // Pulls until idle, and returns the keys of the lines that came.
  std::vector<std::string> Sync();

  const Rows& rows() const { return rows_; }
  OpId checkpoint() const { return completed_; }
  uint64_t write_checkpoint() const { return write_checkpoint_; }
  Session::Step last_step() const { return step_; }
  int wakes() const { return wakes_; }
  size_t ops_received() const { return ops_received_; }
  // The sum of the counts that it has been told.
  int64_t ops_announced() const;

 private:
  struct Bucket {
    int64_t priority = 0;
    int64_t count = 0;
    uint32_t announced_checksum = 0;
    OpId after{};
    BucketContent content;
  };

  void Apply(const Json& line);
  void Announce(const Json& checkpoint);
  void AddData(const Json& data);
  void Complete(const Json& completion);

  const std::string user_;
  const Check check_;
  Session::Step step_ = Session::Step::kMore;
  std::atomic<bool> woken_ = false;
  std::atomic<int> wakes_ = 0;
  std::unique_ptr<Session> session_;

  std::map<std::string, Bucket> buckets_;
  OpId announced_{};
  uint64_t announced_write_ = 0;
  OpId completed_{};
  uint64_t write_checkpoint_ = 0;
  Rows rows_;
  size_t ops_received_ = 0;
  std::vector<std::string> keys_;
};

}  // namespace sakia
