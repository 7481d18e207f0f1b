#include "cli/replica.h"

#include <fmt/format.h>

#include "base/testing.h"
#include "cli/terminal.h"

namespace sakia {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::string Bucket(std::string_view name, int64_t checksum, int priority = 3) {
  return fmt::format(R"({{"bucket":"{}","checksum":{},"priority":{}}})", name, checksum, priority);
}

std::string Checkpoint(int last, const std::vector<std::string>& buckets) {
  return fmt::format(R"({{"checkpoint":{{"last_op_id":"{}","buckets":[{}]}}}})", last,
                     fmt::join(buckets, ","));
}

std::string Diff(int last, const std::vector<std::string>& updated, std::string_view removed = "") {
  return fmt::format(
      R"({{"checkpoint_diff":{{"last_op_id":"{}","updated_buckets":[{}],"removed_buckets":[{}]}}}})", last,
      fmt::join(updated, ","), removed);
}

std::string Op(std::string_view bucket, int id, std::string_view kind, std::string_view row = "",
               std::string_view data = "", std::string_view subkey = "k", int64_t checksum = 1) {
  return fmt::format(R"({{"data":{{"bucket":"{}","data":[{{"op_id":"{}","op":"{}","object_type":"t",)"
                     R"("object_id":"{}","data":"{}","subkey":"{}","checksum":{}}}]}}}})",
                     bucket, id, kind, row, data, subkey, checksum);
}

std::string Complete(int last) {
  return fmt::format(R"({{"checkpoint_complete":{{"last_op_id":"{}"}}}})", last);
}

// The changes as "id=data " or "-id ", or the error.
std::string Play(Replica& replica, const std::vector<std::string>& lines) {
  std::string shown;
  for (const std::string& line : lines) {
    const auto changes = replica.Apply(Must(Json::Parse(line)));
    if (!changes.ok()) return std::string(changes.status().message());
    for (const Replica::Change& change : changes->value_or(std::vector<Replica::Change>())) {
      shown += change.data ? fmt::format("{}={} ", change.id, *change.data) : fmt::format("-{} ", change.id);
    }
  }
  return shown;
}

TEST(Replica, ShowsTheNewestLivePutOverBucketsAndSubkeys) {
  Replica replica;
  EXPECT_EQ(
      Play(replica, {Checkpoint(3, {Bucket("a", 2), Bucket("b", 1)}), Op("b", 3, "PUT", "x", "third"),
                     Op("a", 1, "PUT", "x", "first"), Op("a", 2, "PUT", "x", "second", "k2"), Complete(3)}),
      "x=third ");
  EXPECT_EQ(Play(replica, {Diff(4, {}, R"("b")"), Complete(4)}), "x=second ");
  EXPECT_EQ(Play(replica, {Diff(5, {Bucket("a", 3)}), Op("a", 5, "REMOVE", "x", "", "k2"), Complete(5)}),
            "x=first ");
  EXPECT_EQ(Play(replica, {Diff(6, {Bucket("a", 4)}), Op("a", 6, "PUT", "x", "first"), Complete(6)}), "");
  EXPECT_EQ(Play(replica, {Diff(7, {Bucket("a", 5)}), Op("a", 7, "REMOVE", "x"), Complete(7)}), "-x ");
}

TEST(Replica, ClearSetsTheChecksumAndMoveAddsToIt) {
  Replica replica;
  EXPECT_EQ(Play(replica, {Checkpoint(1, {Bucket("a", 1)}), Op("a", 1, "PUT", "x", "1"), Complete(1)}),
            "x=1 ");
  EXPECT_EQ(Play(replica,
                 {Diff(4, {Bucket("a", -5)}), Op("a", 2, "CLEAR", "", "", "", -5),
                  Op("a", 3, "MOVE", "", "", "", 4'294'967'295), Op("a", 4, "PUT", "y", "2"), Complete(4)}),
            "-x y=2 ");
}

TEST(Replica, SurvivesInterruptionsAndReconnects) {
  Replica replica;
  EXPECT_EQ(Play(replica, {Checkpoint(5, {Bucket("a", 1, 1), Bucket("b", 2)}), Op("a", 1, "PUT", "x", "1"),
                           R"({"partial_checkpoint_complete":{"last_op_id":"5","priority":1}})",
                           Op("b", 2, "PUT", "y", "2"), Diff(6, {Bucket("b", 3)}), R"({"novel":1})"}),
            "");
  EXPECT_THAT(replica.Positions(), ElementsAre(Pair("a", 5), Pair("b", 2)));
  EXPECT_EQ(Play(replica, {Checkpoint(9, {Bucket("b", 2)}), Op("b", 3, "PUT", "z", "3"), Complete(9)}),
            "y=2 z=3 ");
  EXPECT_THAT(replica.Positions(), ElementsAre(Pair("b", 9)));
}

TEST(Replica, RefusesWhatBreaksTheProtocol) {
  const std::string start = Checkpoint(5, {Bucket("a", 7)});
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{start, Op("a", 1, "MOVE"), Complete(5)}, "checksum mismatch in bucket a"},
      {{start, R"({"partial_checkpoint_complete":{"last_op_id":"5","priority":3}})"}, "checksum mismatch"},
      {{start, Op("a", 2, "MOVE"), Op("a", 2, "MOVE")}, "sent op 2"},
      {{start, Op("a", 6, "MOVE")}, "sent op 6"},
      {{start, Op("b", 1, "MOVE")}, "unannounced bucket"},
      {{start, Op("a", 1, "PATCH")}, "`op`"},
      {{Diff(1, {})}, "before any checkpoint"},
      {{Complete(1)}, "had not announced"},
      {{R"({"checkpoint":{"last_op_id":1,"buckets":[]}})"}, "`last_op_id`"},
      {{"{}"}, "one key"}};
  for (const auto& [lines, message] : cases) {
    Replica replica;
    EXPECT_THAT(Play(replica, lines), HasSubstr(message));
  }
}

TEST(Printable, EscapesEveryControlCharacter) {
  EXPECT_EQ(Printable("a\x1b[2J\n\x7f\xc2\x9b é©\""), "a\\u001b[2J\\u000a\\u007f\\u009b é©\"");
}

}  // namespace
}  // namespace sakia
