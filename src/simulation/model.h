// What each user should see, worked out from the source's history alone. It shares no code with the server.
#pragma once

#include <string>
#include <vector>

#include "testing/fake_source.h"
#include "testing/test_client.h"

namespace sakia {

// A user sees every notice, and the tasks in the project of the task that is named after them. Every revision
// says so, but consecutive ones differ in a definition.
std::string SyncConfig(int revision);

// Follows one user's client through its checkpoints.
class Model {
 public:
  Model(const FakeSource& source, std::string user) : source_(source), user_(std::move(user)) {}

  // Whether `rows` are just what the user could see after some transaction, no earlier than at the last call.
  bool Advance(const TestClient::Rows& rows);
  bool IsCurrent(const TestClient::Rows& rows) const { return rows == Visible(source_.transactions() - 1); }

 private:
  TestClient::Rows Visible(size_t transaction) const;

  const FakeSource& source_;
  const std::string user_;
  size_t reached_ = 0;
};

}  // namespace sakia
