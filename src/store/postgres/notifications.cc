#include "store/postgres/notifications.h"

#include "store/keys.h"

namespace sakia::postgres {
namespace {

constexpr Duration kPatience = std::chrono::seconds(5);

class Notifications final : public SignalFeed {
 public:
  explicit Notifications(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}

  Result<std::vector<Signal>> Next(const std::stop_token& stop) override {
    connection_->Watch(stop, kPatience);
    SAKIA_ASSIGN(const bool received, connection_->Receive(kPatience));
    if (!received) SAKIA_TRY(connection_->Execute("SELECT"));  // Or a dead link would pass for a quiet one.

    std::vector<Signal> signals;
    for (const std::string& payload : connection_->TakeNotifications()) {
      const std::string bytes = FromHex(payload).value_or("");
      ByteReader in(bytes);
      Signal& signal = signals.emplace_back(Signal{in.Fixed<uint64_t>()});
      if (!in.empty()) signal.client = {ReadDigest(in)};
    }
    return signals;
  }

 private:
  const std::unique_ptr<Connection> connection_;
};

}  // namespace

Statement Notify(const SignalFeed::Signal& signal) {
  const std::string bytes =
      signal.client ? Joined(signal.stamp, signal.client->digest) : Joined(signal.stamp);
  return {"SELECT pg_notify('sakia', $1::text)", {Hex(bytes)}};
}

Result<std::unique_ptr<SignalFeed>> ListenForNotifications(const PostgresOptions& options,
                                                           const std::stop_token& stop) {
  SAKIA_ASSIGN(auto connection, Connection::Open(options, Purpose::kStorage, stop));
  SAKIA_TRY(connection->Execute("LISTEN sakia"));
  return std::make_unique<Notifications>(std::move(connection));
}

}  // namespace sakia::postgres
