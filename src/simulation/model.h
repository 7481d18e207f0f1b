// What each user should see, worked out from the source's history alone. It shares no code with the server.
#pragma once

#include <map>
#include <string>

#include "testing/fake_source.h"
#include "testing/test_client.h"

namespace sakia {

// A user sees every notice, and the tasks in the project of the task that is named after them. Every config
// says so. Consecutive revisions differ in one definition, and generations in all.
std::string SyncConfig(uint64_t generation, uint64_t revision);

// Follows one user's client through its checkpoints.
class Model {
 public:
  Model(const FakeSource& source, std::string user) : source_(source), user_(std::move(user)) {}

  // The client has been told that this write checkpoint will come with this transaction.
  void Promise(uint64_t write_checkpoint, size_t transaction) { promises_[write_checkpoint] = transaction; }

  // Whether `rows` are just what the user could see after some transaction, no earlier than at the last call,
  // nor than was promised.
  bool Advance(const TestClient::Rows& rows, uint64_t write_checkpoint);
  // Whether nothing more is to come.
  bool IsCurrent(const TestClient::Rows& rows) const;

 private:
  bool Sees(size_t transaction, const TestClient::Rows& rows) const;

  const FakeSource& source_;
  const std::string user_;
  size_t reached_ = 0;
  std::map<uint64_t, size_t> promises_;  // Not yet kept.
};

}  // namespace sakia
