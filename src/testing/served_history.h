// A fixture with a History, a hub that serves it, and clients that check every checkpoint against its model.
#pragma once

#include <list>

#include "sync/hub.h"
#include "testing/history.h"
#include "testing/stores.h"
#include "testing/test_client.h"

namespace sakia {

inline TestClient::Check ChecksAgainst(const History& history, const std::string& user) {
  return [&history, user](OpId checkpoint, const TestClient::Rows& rows) {
    EXPECT_EQ(rows, history.Expected(user, checkpoint)) << user << " at " << Number(checkpoint);
  };
}

class ServedHistoryTest : public StoreTest {
 protected:
  ServedHistoryTest() { store_.Listen(&hub_); }
  ~ServedHistoryTest() override { store_.Listen(nullptr); }

  TestClient MakeClient(const std::string& user) const { return {user, ChecksAgainst(history_, user)}; }

  TestClient& Connect(const std::string& user) {
    TestClient& client = clients_.emplace_back(user, ChecksAgainst(history_, user));
    client.Connect(hub_);
    return client;
  }

  History history_{store_};
  Hub hub_{store_, {"public"}};

 private:
  std::list<TestClient> clients_;
};

}  // namespace sakia
