#include "source/mysql/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "source/log_support.h"
#include "source/mysql/charset.h"
#include "source/mysql/foreign_keys.h"
#include "source/mysql/row_builder.h"

namespace sakia::mysql {
namespace {

using Kind = Catalog::Problem::Kind;

constexpr const char* kTablesSql = R"(
  SELECT table_schema, table_name, table_type FROM information_schema.tables
  WHERE table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys'))";
constexpr std::string_view kSizesSql = R"(
  SELECT table_schema, table_name, ifnull(data_length, 0), ifnull(table_rows, 0) FROM information_schema.tables
  WHERE table_schema = {})";
constexpr std::string_view kColumnsSql = R"(
  SELECT table_schema, table_name, column_name, data_type, column_type, character_set_name, collation_name
  FROM information_schema.columns WHERE table_schema = {} ORDER BY ordinal_position)";
constexpr std::string_view kKeysSql = R"(
  SELECT table_schema, table_name, index_name, column_name, nullable FROM information_schema.statistics
  WHERE table_schema = {} AND non_unique = 0 ORDER BY seq_in_index)";

// Each row is what its query gives after the table's name.
struct Facts {
  bool is_view = false;
  Rows sizes;
  Rows columns;
  Rows keys;
};

Result<std::map<TableName, Facts>> ReadFacts(Connection& connection,
                                             const std::function<bool(const TableName&)>& wanted) {
  SAKIA_ASSIGN(const Rows listed, connection.Query(kTablesSql));
  std::map<TableName, Facts> tables;
  std::set<std::string> schemas;
  for (const auto& row : listed) {
    if (!wanted({row[0], row[1]})) continue;
    tables[{row[0], row[1]}].is_view = row[2] != "BASE TABLE";
    schemas.insert(row[0]);
  }
  for (const std::string& schema : schemas) {
    for (const auto& [sql, part] :
         {std::pair(kSizesSql, &Facts::sizes), {kColumnsSql, &Facts::columns}, {kKeysSql, &Facts::keys}}) {
      SAKIA_ASSIGN(const Rows rows, connection.Query(fmt::format(fmt::runtime(sql), QuoteText(schema))));
      for (const auto& row : rows) {
        if (const auto table = tables.find({row[0], row[1]}); table != tables.end())
          (table->second.*part).emplace_back(row.begin() + 2, row.end());
      }
    }
  }
  return tables;
}

// Any other is spatial.
Type TypeOf(const std::string& name) {
  static const std::map<std::string, Type> kTypes = {
      {"tinyint", Type::kTiny},      {"smallint", Type::kShort},
      {"mediumint", Type::kInt24},   {"int", Type::kLong},
      {"bigint", Type::kLongLong},   {"float", Type::kFloat},
      {"double", Type::kDouble},     {"decimal", Type::kDecimal},
      {"bit", Type::kBit},           {"year", Type::kYear},
      {"date", Type::kDate},         {"time", Type::kTime},
      {"datetime", Type::kDateTime}, {"timestamp", Type::kTimestamp},
      {"char", Type::kString},       {"binary", Type::kString},
      {"varchar", Type::kVarchar},   {"varbinary", Type::kVarchar},
      {"enum", Type::kEnum},         {"set", Type::kSet},
      {"json", Type::kJson},         {"vector", Type::kVector}};
  if (name.ends_with("blob") || name.ends_with("text")) return Type::kBlob;
  return kTypes.contains(name) ? kTypes.at(name) : Type::kGeometry;
}

// From enum('a','b''c').
std::vector<std::string> LabelsIn(std::string_view declaration) {
  static const std::map<char, char> kEscapes = {{'0', '\0'}, {'n', '\n'}, {'r', '\r'}};
  std::vector<std::string> labels;
  for (size_t at = 0; (at = declaration.find('\'', at)) != std::string_view::npos; ++at) {
    std::string& label = labels.emplace_back();
    for (++at; at + 1 < declaration.size() && (declaration[at] != '\'' || declaration[at + 1] == '\'');
         ++at) {
      const char first = declaration[at];
      const char c = first == '\\' || first == '\'' ? declaration[++at] : first;
      label += first == '\\' && kEscapes.contains(c) ? kEscapes.at(c) : c;
    }
  }
  return labels;
}

Field FieldOf(const std::vector<std::string>& column) {
  Field field{.name = column[0], .type = TypeOf(column[1]), .charset = column[3], .collation = column[4]};
  field.is_unsigned = field.is_integer() && column[2].find("unsigned") != std::string::npos;
  if (field.type == Type::kEnum || field.type == Type::kSet) {
    field.labels = LabelsIn(column[2]);
  } else if (!field.charset.empty()) {
    field.converter = ConverterFor(field.charset);
  } else {
    field.is_binary =
        std::set{Type::kBit, Type::kBlob, Type::kGeometry, Type::kString, Type::kVarchar, Type::kVector}
            .contains(field.type);
  }
  return field;
}

// The primary key's, or else those of a unique index that allows no NULL.
std::vector<std::string> KeyColumns(const Rows& keys) {
  std::map<std::string, std::vector<std::string>> indexes;
  for (const auto& part : keys) indexes[part[0]].push_back(part[1]);
  for (const auto& part : keys) {
    if (part[1].empty() || part[2] == "YES") indexes.erase(part[0]);
  }
  if (indexes.contains("PRIMARY")) return indexes["PRIMARY"];
  return indexes.empty() ? std::vector<std::string>() : indexes.begin()->second;
}

std::shared_ptr<Table> Describe(const TableName& name, const Facts& facts, const Selection& selection) {
  const ValueOptions options = selection.value_options();
  auto table = std::make_shared<Table>();
  table->id = IdOfName(name.schema, name.name);
  table->name = name;
  table->whole_rows = true;
  table->key_columns = KeyColumns(facts.keys);
  table->keyed = !table->key_columns.empty();
  if (options.fraction_digits_chosen)
    table->fraction_digits = std::min<uint8_t>(options.max_fraction_digits, 6);
  for (const auto& sizes : facts.sizes) {
    table->estimated_bytes = std::stoull(sizes[0]);
    table->estimated_rows = std::stoull(sizes[1]);
  }

  // The log does not name its columns, so any change to them calls for a copy from later on.
  std::string signature = fmt::format("{} {}", table->fraction_digits, fmt::join(table->key_columns, ","));
  for (const auto& column : facts.columns) {
    for (const std::string& fact : column) AppendSized(signature, fact);
    Field field = FieldOf(column);
    field.ordinal = table->types.size();
    field.wanted = selection.WantsColumn(name, field.name);
    table->types.push_back(field.type);
    if (field.wanted) table->columns.push_back(field.name);
    if (field.wanted || !table->keyed || std::ranges::count(table->key_columns, field.name) > 0)
      table->fields.push_back(std::move(field));
  }
  AppendDigest(table->signature, SecureDigest(signature));
  table->column_signatures.resize(table->columns.size());
  for (const std::string& column : table->key_columns)
    table->key.push_back(std::ranges::find(table->fields, column, &Field::name) - table->fields.begin());
  for (size_t place = 0; !table->keyed && place < table->fields.size(); ++place) table->key.push_back(place);
  return table;
}

// Why its rows cannot be read rightly. Empty if they can.
Result<std::string> FindObstacle(Connection& connection, const Table& table) {
  const std::string name = QuoteName(table.name);
  // This also fails for a user who sees only some of the columns.
  const Status readable = connection.Query(fmt::format("SELECT * FROM {} LIMIT 0", name)).status();
  if (readable.code() == Code::kMisconfigured)
    return fmt::format("the user may not read all of {0}. Run GRANT SELECT ON {0} TO the_user", name);
  SAKIA_TRY(readable);
  if (table.types.empty() || std::ranges::count(table.key, table.fields.size()) > 0)
    return Error(Code::kStale, "{} was altered while it was being described", name);
  for (const Field& field : table.fields) {
    if (field.wanted && !CanConvert(field.converter)) {
      return fmt::format(
          "{0} has a column in the character set {1}, which is not supported. Run ALTER TABLE {0} CONVERT TO "
          "CHARACTER SET utf8mb4",
          name, field.charset);
    }
  }
  return "";
}

}  // namespace

Result<Catalog> ReadCatalog(Connection& connection, const Selection& selection) {
  SAKIA_ASSIGN(const auto tables, ReadFacts(connection, std::bind_front(&Selection::WantsTable, &selection)));
  SAKIA_ASSIGN(const ForeignKeys foreign_keys, ForeignKeys::Read(connection));
  Catalog catalog;
  for (const auto& [name, facts] : tables) {
    if (facts.is_view) {
      catalog.problems.push_back(
          {name, Kind::kLeftOut, fmt::format("{} is a view, whose changes are not logged", QuoteName(name))});
      continue;
    }
    const std::shared_ptr<Table> table = Describe(name, facts, selection);
    SAKIA_ASSIGN(const std::string obstacle, FindObstacle(connection, *table));
    if (!obstacle.empty()) {
      catalog.problems.push_back({name, Kind::kUnsafe, obstacle});
      continue;
    }
    table->cascades = foreign_keys.CascadesInto(table->id);
    if (!table->cascades.empty()) {
      catalog.problems.push_back({name, Kind::kCostly,
                                  fmt::format("{} has a foreign key that cascades, and MySQL does not log "
                                              "what that does. So the table is read again after each "
                                              "change that may cascade, and sync waits meanwhile. If it is "
                                              "large, make the key RESTRICT, and change its rows with "
                                              "a trigger or from the application.",
                                              QuoteName(name))});
    }
    catalog.tables.push_back(table);
  }
  return catalog;
}

Result<std::vector<TableSchema>> ReadSchema(Connection& connection, const std::optional<std::string>& only) {
  SAKIA_ASSIGN(const auto tables, ReadFacts(connection, [&](const TableName& name) {
                 return name.schema == only.value_or(name.schema);
               }));
  std::vector<TableSchema> schema;
  for (const auto& [name, facts] : tables) {
    if (facts.is_view) continue;
    TableSchema& table = schema.emplace_back(TableSchema{name});
    for (const auto& column : facts.columns)
      table.columns.push_back({column[0], column[2], column[1], ValueTypeOf(FieldOf(column))});
  }
  return schema;
}

}  // namespace sakia::mysql
