#include "source/mysql/history.h"

namespace sakia::mysql {
namespace {

Result<GtidSet> ReadSet(Connection& connection, std::string_view variable) {
  SAKIA_ASSIGN(const Rows rows, connection.Query(fmt::format("SELECT @@GLOBAL.{}", variable)));
  std::optional<GtidSet> set = GtidSet::Parse(rows.at(0).at(0));
  if (!set)
    return Error(Code::kMisconfigured,
                 "the server's {} is in a form that Sakia does not know. Upgrade Sakia.", variable);
  return *std::move(set);
}

}  // namespace

Result<GtidSet> Executed(Connection& connection) { return ReadSet(connection, "gtid_executed"); }

Result<GtidSet> Settled(Connection& connection) {
  constexpr Duration kLongestPause = std::chrono::seconds(2);
  SAKIA_ASSIGN(const GtidSet under_way, ReadSet(connection, "gtid_owned"));
  Duration pause{};
  for (GtidSet owned = under_way; owned.Shared(under_way) != 0; pause += (pause / 4) + Duration(1)) {
    if (pause > kLongestPause) return Error(Code::kUnavailable, "a commit on the MySQL source is not ending");
    SleepFor(pause, {});
    SAKIA_ASSIGN(owned, ReadSet(connection, "gtid_owned"));
  }
  return Executed(connection);
}

}  // namespace sakia::mysql
