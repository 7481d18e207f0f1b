// Decodes any events, each after a byte for its type and one for its length, in a transaction that has mapped
// a table with a column of each type.
#include "base/hash.h"
#include "source/log_support.h"
#include "source/mysql/binlog_decoder.h"
#include "source/mysql/wire.h"

namespace sakia::mysql {
namespace {

using namespace std::string_literals;

struct Everything final : Selection {
  bool WantsTable(const TableName& /*table*/) const override { return true; }
  bool WantsColumn(const TableName& /*table*/, std::string_view /*column*/) const override { return true; }
  ValueOptions value_options() const override { return {}; }
};

// With a table map's metadata for each.
const std::vector<std::pair<Type, std::string>> kColumns = {
    {Type::kJson, "\1"},        {Type::kLongLong, ""},    {Type::kInt24, ""},
    {Type::kFloat, "\4"},       {Type::kDouble, "\10"},   {Type::kDecimal, "\24\5"},
    {Type::kDate, ""},          {Type::kYear, ""},        {Type::kTime, "\3"},
    {Type::kDateTime, "\6"},    {Type::kTimestamp, "\1"}, {Type::kVarchar, "\77\0"s},
    {Type::kString, "\376\10"}, {Type::kEnum, "\367\1"},  {Type::kSet, "\370\10"},
    {Type::kBit, "\3\1"},       {Type::kBlob, "\2"}};

// Table N has column N alone, so that short inputs reach it.
SourceTablePtr MakeTable(size_t number) {
  const Type type = kColumns[number].first;
  auto table = std::make_shared<Table>();
  table->name = {"s", {static_cast<char>('a' + number)}};
  table->id = IdOfName("s", table->name.name);
  table->columns = {"c"};
  table->keyed = number % 2 == 0;
  table->types = {type};
  table->fields = {{.name = "c",
                    .type = type,
                    .is_binary = type == Type::kString,
                    .converter = type == Type::kVarchar ? "EUC-JP" : "",
                    .labels = {"x", "y"},
                    .wanted = true}};
  table->key = {0};
  table->cascades = {{table->id, true, false, {0, 9}}};
  return table;
}

std::string TableMap(size_t number) {
  const auto& [type, metadata] = kColumns[number];
  std::string body;
  AppendLittle(body, number, 6 + 2);
  body += "\1s\0\1"s + static_cast<char>('a' + number) + "\0\1"s;
  body += static_cast<char>(type == Type::kEnum || type == Type::kSet ? Type::kString : type);
  return body + static_cast<char>(metadata.size()) + metadata;
}

void Run(ByteReader in) {
  std::vector<SourceTablePtr> tables(kColumns.size());
  for (size_t number = 0; number < tables.size(); ++number) tables[number] = MakeTable(number);
  const Everything selection;
  BinlogDecoder decoder(selection, {});
  decoder.Describe(tables);
  LogBatch batch;
  // In a copy, which is gone by the time that its events are read.
  const auto decode = [&](EventType type, std::string_view body) {
    std::string event(kEventHeaderBytes, '\0');
    event[4] = static_cast<char>(type);
    return decoder.Decode(event.append(body), batch).ok();
  };
  SAKIA_CHECK(decode(EventType::kGtid, std::string(25, '\1')));
  for (size_t number = 0; number < kColumns.size(); ++number)
    SAKIA_CHECK(decode(EventType::kTableMap, TableMap(number)));
  while (!in.empty()) {
    const auto type = static_cast<EventType>(in.Fixed<uint8_t>());
    if (type == EventType{}) decoder.Describe(tables);
    if (!decode(type, in.Bytes(in.Fixed<uint8_t>()))) break;
  }

  std::string all;
  for (const LogEvent& event : batch.events) {
    all.append(event.old_key).append(event.row.key);
    for (const Value& value : event.row.values) all += value.has_bytes() ? value.bytes() : "";
    all += SetOf(event.position).value_or(GtidSet()).Encode();
  }
  FastDigest(all);
}

}  // namespace
}  // namespace sakia::mysql

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sakia::mysql::Run(sakia::ByteReader({reinterpret_cast<const char*>(data), size}));
  return 0;
}
