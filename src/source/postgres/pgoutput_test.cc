#include "source/postgres/pgoutput.h"

#include "source/postgres/testing.h"

namespace sakia::postgres {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr Oid kTable = 20000;
constexpr Oid kInt4 = 23;
constexpr Oid kText = 25;

template <typename T>
std::string Number(uint64_t number) {
  std::string bytes;
  AppendFixed(bytes, static_cast<T>(number));
  return bytes;
}

const auto U16 = Number<uint16_t>;
const auto U32 = Number<uint32_t>;
const auto U64 = Number<uint64_t>;

// A column is its name, with * in front if it is in the replica identity. "id" is an integer.
std::string Relation(const Lines& columns, char identity = 'd', const std::string& name = "t",
                     Oid id = kInt4) {
  std::string bytes = "R" + U32(kTable) + "public\0"s + name + '\0' + identity + U16(columns.size());
  for (const std::string& column : columns) {
    const bool key = column[0] == '*';
    bytes += (key ? '\1' + column.substr(1) : '\0' + column) + '\0';
    bytes += U32(column.ends_with("id") ? id : kText) + U32(UINT32_MAX);
  }
  return bytes;
}

// "-" is null and "?" is unchanged.
std::string Tuple(char kind, const Lines& fields) {
  std::string bytes = kind + U16(fields.size());
  for (const std::string& field : fields) {
    if (field == "-" || field == "?") {
      bytes += field == "-" ? 'n' : 'u';
    } else {
      bytes += 't' + U32(field.size()) + field;
    }
  }
  return bytes;
}

std::string Insert(const Lines& row) { return "I" + U32(kTable) + Tuple('N', row); }
std::string Update(const std::string& old, const Lines& row) {
  return "U" + U32(kTable) + old + Tuple('N', row);
}
std::string Delete(const std::string& old) { return "D" + U32(kTable) + old; }
std::string Message(const std::string& prefix, const std::string& content) {
  return "M\1" + U64(1) + prefix + '\0' + U32(content.size()) + content;
}

const std::string kBegin = "B" + U64(200) + U64(0) + U32(7);
const std::string kCommit = "C\0"s + U64(200) + U64(248) + U64(0);
const std::string kTruncate = "T" + U32(2) + '\0' + U32(kTable) + U32(kTable);
const std::string kUsual = Relation({"*id", "body"});

// A decoder that knows t (id int PRIMARY KEY, body text).
struct Rig {
  Rig() {
    auto table = std::make_shared<Table>();
    table->id = SourceTableId{kTable};
    table->name = {"public", "t"};
    table->columns = {"id", "body"};
    table->fields = {{"id", kInt4, std::make_shared<Type>(Type{.kind = Type::Kind::kInteger})},
                     {"body", kText, std::make_shared<Type>()}};
    table->key = {0};
    table->identity_columns = {"id"};
    tables = {table};
    decoder.Describe(tables);
  }

  Lines Feed(const Lines& messages) {
    batch = {};
    for (std::string message : messages) {
      Must(decoder.Decode(message, batch));
      std::ranges::fill(message, '!');  // Events must not borrow from it.
    }
    Lines shown;
    for (const LogEvent& event : batch.events) shown.push_back(Show(event));
    return shown;
  }

  TestSelection selection;
  std::vector<SourceTablePtr> tables;
  PgoutputDecoder decoder{selection, 100};
  LogBatch batch;
};

TEST(PgoutputTest, DecodesMessages) {
  const std::vector<std::pair<Lines, Lines>> cases = {
      {{kUsual, Insert({"1", "a"}), Insert({"2", "-"})}, {"insert t 1: 1 'a'", "insert t 2: 2 null"}},
      {{kUsual, Insert({"1", "\xff"})}, {"insert t 1: 1 '\uFFFD'"}},
      {{kUsual, Insert({"1", "?"})}, {"insert t 1: 1 ? fetch"}},
      {{kUsual, Update("", {"1", "?"})}, {"update t 1: 1 ?"}},
      {{kUsual, Update(Tuple('K', {"1", "-"}), {"2", "?"})}, {"update t 1>2: 2 ?"}},
      {{kUsual, Update(Tuple('K', {"1", "-"}), {"?", "b"})}, {"update t 1: 1 'b'"}},
      {{kUsual, Delete(Tuple('K', {"1", "-"}))}, {"delete t 1"}},
      {{kUsual, kTruncate}, {"truncate t", "truncate t"}},
      {{Relation({"skip", "body", "*id"}), Insert({"x", "a", "1"})}, {"insert t 1: 1 'a'"}},
      {{"O" + U64(1) + "origin\0"s, "Y" + U32(1) + "s\0n\0"s}, {}},
      {{Message("sakia", "mark"), Message("sakia", "nudge"), Message("other", "mark")}, {"mark"}},

      {{Relation({"*id", "body"}, 'd', "skipped"), Insert({"1", "a"})}, {"ignored"}},
      {{Relation({"*id", "body"}, 'd', "renamed"), Insert({"1", "a"})}, {"undescribed"}},
      {{Relation({"*id", "body"}, 'i'), Insert({"1", "a"})}, {"undescribed"}},
      {{Relation({"*id", "body"}, 'd', "t", kText), Insert({"1", "a"})}, {"undescribed"}},
      {{Relation({"*id", "*body"}), Insert({"1", "a"})}, {"undescribed"}},
      {{Relation({"*id", "body", "more"}), Insert({"1", "a", "b"})}, {"undescribed"}},
      {{Relation({"*id"}), kTruncate}, {"undescribed", "undescribed"}},
      {{kUsual, Update("", {"?", "a"}), Insert({"-", "a"}), Insert({"x", "a"})}, Lines(3, "undescribed")},
  };
  for (const auto& [messages, expected] : cases) {
    Rig rig;
    rig.Feed({kBegin});
    EXPECT_EQ(rig.Feed(messages), expected);
  }
}

TEST(PgoutputTest, MatchesAgainAfterDescribe) {
  Rig rig;
  rig.decoder.Describe({});
  EXPECT_THAT(rig.Feed({kBegin, kUsual, Insert({"1", "a"})}), ElementsAre("begin", "undescribed"));
  EXPECT_EQ(rig.batch.events[1].table_id, SourceTableId{kTable});
  rig.decoder.Describe(rig.tables);
  EXPECT_THAT(rig.Feed({Insert({"1", "a"})}), ElementsAre("insert t 1: 1 'a'"));
}

TEST(PgoutputTest, IdlesOnlyForwardAndBetweenTransactions) {
  Rig rig;
  LogBatch batch;
  for (const Lsn lsn : {50, 100, 150, 150}) rig.decoder.OnKeepalive(lsn, batch);
  ASSERT_OK(rig.decoder.Decode(kBegin, batch));
  rig.decoder.OnKeepalive(190, batch);
  ASSERT_OK(rig.decoder.Decode(kCommit, batch));
  for (const Lsn lsn : {248, 300}) rig.decoder.OnKeepalive(lsn, batch);

  Lines shown;
  for (const LogEvent& event : batch.events)
    shown.push_back(fmt::format("{} {}", Show(event), ToLsn(event.position)));
  EXPECT_THAT(shown, ElementsAre("idle 150", "begin 200", "commit 248", "idle 300"));
}

TEST(PgoutputTest, RefusesEveryTruncatedOrPaddedMessage) {
  Rig rig;
  LogBatch batch;
  for (const std::string& message :
       {kBegin, kUsual, Insert({"1", "a"}), Update("", {"1", "?"}),
        Update(Tuple('K', {"1", "-"}), {"2", "b"}), Delete(Tuple('K', {"1", "-"})), kTruncate,
        Message("sakia", "mark"), kCommit}) {
    for (size_t size = 0; size < message.size(); ++size) {
      const std::vector<char> cut(message.data(), message.data() + size);
      EXPECT_TRUE(Fails(rig.decoder.Decode({cut.data(), size}, batch), Code::kUnavailable)) << Hex(message);
    }
    EXPECT_TRUE(Fails(rig.decoder.Decode(message + '\0', batch), Code::kUnavailable)) << Hex(message);
    rig.Feed({message});
  }
  EXPECT_THAT(batch.events, IsEmpty());
}

TEST(PgoutputTest, RefusesMessagesOutOfPlace) {
  for (const Lines& messages : std::vector<Lines>{{kCommit},
                                                  {kBegin, kBegin},
                                                  {kUsual, Insert({"1", "a"})},
                                                  {kBegin, Insert({"1", "a"})},
                                                  {kBegin, kUsual, Insert({"1"})},
                                                  {kBegin, "T" + U32(UINT32_MAX) + '\0'},
                                                  {kBegin, "?"}}) {
    Rig rig;
    rig.Feed({messages.begin(), messages.end() - 1});
    EXPECT_TRUE(Fails(rig.decoder.Decode(messages.back(), rig.batch), Code::kUnavailable));
  }
}

}  // namespace
}  // namespace sakia::postgres
