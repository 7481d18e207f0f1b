// Decodes any messages, each after a byte for its length, inside a transaction that has described its tables.
#include "source/postgres/pgoutput.h"

namespace sakia::postgres {
namespace {

using namespace std::string_literals;

constexpr Oid kInt4 = 23;
constexpr Oid kTextArray = 1009;

struct Everything final : Selection {
  bool WantsTable(const TableName& /*table*/) const override { return true; }
  bool WantsColumn(const TableName& /*table*/, std::string_view column) const override {
    return column != "x";
  }
  ValueOptions value_options() const override { return {}; }
};

// Table 0 is keyed by a, table 1 by both columns under FULL, and table 2 has no key.
SourceTablePtr MakeTable(Oid oid) {
  auto table = std::make_shared<Table>();
  table->id = SourceTableId{oid};
  table->name = {"s", "t"};
  table->columns = {"a", "b"};
  const auto list =
      std::make_shared<Type>(Type{.kind = Type::Kind::kArray, .element = std::make_shared<Type>()});
  table->fields = {{"a", kInt4, std::make_shared<Type>(Type{.kind = Type::Kind::kInteger})},
                   {.name = "b", .declared_type = kTextArray, .type = list, .starts_null = true}};
  table->keyed = oid < 2;
  table->key = oid == 0 ? std::vector<uint32_t>{0} : std::vector<uint32_t>{0, 1};
  table->identity = oid == 0 ? ReplicaIdentity::kDefault : ReplicaIdentity::kFull;
  table->identity_columns = {"a"};
  return table;
}

std::string RelationMessage(const Table& table) {
  std::string message = "R";
  AppendFixed(message, table.oid());
  message += "s\0t\0"s + static_cast<char>(table.identity);
  AppendFixed<uint16_t>(message, 2);
  for (const Table::Column& field : table.fields) {
    message += (field.name == "a" ? '\1' : '\0') + field.name + '\0';
    for (const uint32_t number : {field.declared_type, UINT32_MAX}) AppendFixed(message, number);
  }
  return message;
}

void Run(ByteReader in) {
  static const std::vector<SourceTablePtr> kTables = {MakeTable(0), MakeTable(1), MakeTable(2)};
  const Everything selection;
  PgoutputDecoder decoder(selection, 0);
  decoder.Describe(kTables);
  LogBatch batch;
  SAKIA_CHECK(decoder.Decode("B" + std::string(20, '\1'), batch).ok());
  for (const SourceTablePtr& table : kTables)
    SAKIA_CHECK(decoder.Decode(RelationMessage(AsTable(*table)), batch).ok());
  while (!in.empty()) {
    const size_t events = batch.events.size();
    // A copy, which is gone by the time that its events are read.
    if (!decoder.Decode(std::string(in.Bytes(in.Fixed<uint8_t>())), batch).ok())
      SAKIA_CHECK(batch.events.size() == events);
  }

  std::string all;
  for (const LogEvent& event : batch.events) {
    all.append(event.old_key).append(event.row.key);
    for (const uint32_t index : event.row.unchanged) SAKIA_CHECK(index < event.row.values.size());
    for (const Value& value : event.row.values) all += value.has_bytes() ? value.bytes() : "";
  }
  FastDigest(all);
}

}  // namespace
}  // namespace sakia::postgres

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sakia::postgres::Run(sakia::ByteReader({reinterpret_cast<const char*>(data), size}));
  return 0;
}
