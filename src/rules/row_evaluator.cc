#include "rules/row_evaluator.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <functional>
#include <map>
#include <tuple>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "rules/interpreter.h"
#include "rules/program.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

using Kind = Expression::Kind;

// Fits expressions to the rows of one table.
class Binder {
 public:
  Binder(const TablePattern& pattern, const TableName& table, std::span<const std::string> columns)
      : pattern_(pattern), table_(table), columns_(columns) {}

  // The column's place in a row, or -1.
  int Find(std::string_view column) const {
    const auto found = std::ranges::find(columns_, column);
    return found == columns_.end() ? -1 : static_cast<int>(found - columns_.begin());
  }

  Expr Bind(const Expr& expression) const {
    return Rewrite(expression, [&](Expression& node) {
      if (node.kind == Kind::kColumn) {
        node.place = Find(node.text);
        if (node.place < 0) node = {};
      } else if (node.kind == Kind::kMetadata) {
        node = {.kind = Kind::kText, .text = Metadata(node.text)};
      } else if (node.Is("in each") || node.Is("in array") || node.Is("not in array")) {
        ParseLiteralArray(node);
      }
    });
  }

  Scan Bind(Scan scan) const {
    const auto bind = [&](std::vector<Expr>& expressions) {
      for (Expr& expression : expressions) expression = Bind(expression);
    };
    bind(scan.arrays);
    std::ranges::for_each(scan.filters, bind);
    bind(scan.keys);
    bind(scan.values);
    return scan;
  }

 private:
  std::string Metadata(std::string_view what) const {
    if (what == "schema") return table_.schema;
    if (what == "table_name") return table_.name;
    return pattern_.name.ends_with('%') ? table_.name.substr(pattern_.name.size() - 1) : "";
  }

  // Saves parsing the array of `column IN '[...]'` for every row, if it holds only what all forms of IN read
  // alike.
  static void ParseLiteralArray(Expression& test) {
    if (test.args[1]->kind != Kind::kText) return;
    Workspace space(/*fixed_json_extract=*/true);
    const JsonNode* array = space.TryParseJson(test.args[1]->text);
    if (array == nullptr || array->kind != JsonNode::Kind::kArray) return;
    Expression set{.kind = Kind::kInSet, .args = {test.args[0]}};
    for (const JsonNode& element : array->children) {
      if (element.is_container() || element.kind == JsonNode::Kind::kNull) return;
      set.args.push_back(MakeLiteral(space.ToValue(element)));
    }
    std::sort(set.args.begin() + 1, set.args.end(),
              [](const Expr& a, const Expr& b) { return Compare(a->literal(), b->literal()) < 0; });
    const Expr found = Make(std::move(set));
    test = *(test.Is("not in array") ? MakeOperation("not", {found}, {}) : found);
  }

  const TablePattern& pattern_;
  const TableName& table_;
  std::span<const std::string> columns_;
};

// One list of output columns, and what it gave for the latest row that needed it.
struct Projection {
  struct Field {
    bool is_absent() const { return column < 0 && value == nullptr; }

    std::string prefix;  // ,"name":
    int column = -1;     // If it is a plain column; else `value` is set.
    Expr value;
    bool is_id = false;
  };

  std::vector<Field> fields;
  uint64_t row_number = 0;
  const char* error = nullptr;
  std::string_view id;
  std::string_view data;
};

// A name keeps its first place and its last value. A column that the table lacks is left out.
std::vector<Projection::Field> BindFields(const std::vector<OutputColumn>& outputs, const Binder& binder,
                                          std::span<const std::string> columns) {
  std::vector<Projection::Field> fields;
  std::map<std::string_view, size_t> places;
  const auto set = [&](std::string_view name, int column, Expr value) {
    const auto [place, is_new] = places.emplace(name, fields.size());
    if (is_new) fields.emplace_back();
    fields[place->second] = {fmt::format(",{}:", JsonString(name)), column, std::move(value), name == "id"};
  };
  const auto fill = [&](const std::string& name, int column) {
    const auto place = places.find(name);
    const Projection::Field* earlier = place == places.end() ? nullptr : &fields[place->second];
    if (earlier == nullptr || earlier->is_absent() || earlier->column == column) {
      set(name, column, nullptr);
      return;
    }
    const auto read = [&](int at) { return Make({.kind = Kind::kColumn, .place = at, .text = columns[at]}); };
    std::vector<Expr> args = {earlier->value ? earlier->value : read(earlier->column), read(column)};
    set(name, -1, Make({.kind = Kind::kCall, .function = FindFunction("ifnull"), .args = std::move(args)}));
  };
  for (const OutputColumn& output : outputs) {
    if (output.fills_gaps) {
      for (size_t i = 0; i < columns.size(); ++i) {
        if (!columns[i].starts_with('_')) fill(columns[i], static_cast<int>(i));
      }
    } else if (output.value == nullptr) {
      for (size_t i = 0; i < columns.size(); ++i) set(columns[i], static_cast<int>(i), nullptr);
    } else if (output.value->kind == Kind::kColumn) {
      set(output.name, binder.Find(output.value->text), nullptr);
    } else {
      set(output.name, -1, binder.Bind(output.value));
    }
  }
  std::erase_if(fields, std::mem_fn(&Projection::Field::is_absent));
  return fields;
}

}  // namespace

class RowEvaluator::Impl {
 public:
  Impl(const Program& program, std::span<const DefinitionIndex> definitions, const TableName& table,
       std::span<const std::string> columns)
      : program_(program), interpreter_(program.options), column_count_(columns.size()) {
    std::map<std::string, size_t> projection_by_text;
    for (const DefinitionIndex definition : definitions) {
      Target& target =
          targets_.emplace_back(definition, program.definitions[definition].kind == Definition::Kind::kIndex);
      for (const Output& output : program.outputs[definition]) {
        const TablePattern& pattern = *output.scan.table;
        const TableName* matched = pattern.Match(table);
        if (matched == nullptr) continue;
        const Binder binder(pattern, *matched, columns);
        Projection projection{BindFields(output.columns, binder, columns)};
        std::string text;
        for (const Projection::Field& field : projection.fields) {
          text += field.prefix + (field.value ? Render(*field.value) : fmt::format("#{}", field.column));
        }
        const auto [entry, is_new] = projection_by_text.emplace(std::move(text), projections_.size());
        if (is_new) projections_.push_back(std::move(projection));
        target.branches.push_back({binder.Bind(output.scan),
                                   output.client_table.empty() ? matched->name : output.client_table,
                                   entry->second});
      }
    }
  }

  Status Evaluate(std::span<const Value> row, Arena& arena, std::vector<RowOutput>& outputs) {
    SAKIA_CHECK(row.size() == column_count_);
    interpreter_.SetRow(row);
    ++row_number_;
    Status status;
    for (const Target& target : targets_) {
      found_.clear();
      for (const Branch& branch : target.branches) {
        const size_t first = found_.size();
        Collect(branch.scan, arena);
        if (!target.is_index && found_.size() > first && !workspace().failed())
          AttachRow(branch, first, row, arena);
        if (const char* error = workspace().TakeError()) {
          found_.resize(first);
          if (status.ok())
            status = Error(Code::kInvalid, "stream \"{}\": {}", program_.definitions[target.definition].label,
                           error);
        }
      }
      if (target.is_index) {
        EmitEntries(target.definition, arena, outputs);
      } else {
        EmitRows(target.definition, outputs);
      }
    }
    return status;
  }

 private:
  struct Branch {
    Scan scan;
    std::string client_table;
    size_t projection;
  };

  struct Target {
    Target(DefinitionIndex definition, bool is_index) : definition(definition), is_index(is_index) {}

    DefinitionIndex definition;
    bool is_index;
    std::vector<Branch> branches;
  };

  // An output before duplicates are removed. For an index, `data` is one tuple of values.
  struct Found {
    std::string_view key;
    std::string_view table;
    std::string_view id;
    std::string_view data;
    size_t order = 0;
  };

  Workspace& workspace() { return interpreter_.workspace(); }

  // Adds the tuples of `scan` to found_, but for those with a part that matches nothing.
  void Collect(const Scan& scan, Arena& arena) {
    size_t bytes = 0;
    interpreter_.Run(scan, [&] {
      bool matchable = true;
      key_.clear();
      for (const Expr& part : scan.keys) {
        key_ += key_.empty() ? '[' : ',';
        matchable = AppendKeyPart(key_, interpreter_.Evaluate(*part)) && matchable;
      }
      if (key_.empty()) key_ += '[';
      key_ += ']';
      tuple_.clear();
      for (const Expr& value : scan.values) {
        text_.clear();
        matchable = AppendKeyPart(text_, interpreter_.Evaluate(*value)) && matchable;
        AppendSized(tuple_, text_);
      }
      bytes += key_.size() + tuple_.size();
      if (bytes > kMaxOutputBytes) {
        workspace().Fail("the row's keys are larger than 15 MiB");
      } else if (matchable) {
        found_.push_back(
            {.key = arena.Copy(key_), .data = workspace().arena().Copy(tuple_), .order = found_.size()});
      }
    });
  }

  void AttachRow(const Branch& branch, size_t first, std::span<const Value> row, Arena& arena) {
    Projection& projection = projections_[branch.projection];
    if (std::exchange(projection.row_number, row_number_) != row_number_) {
      Project(projection, row, arena);
      projection.error = workspace().TakeError();
    }
    if (projection.error != nullptr) workspace().Fail(projection.error);
    for (Found& found : std::span(found_).subspan(first)) {
      found.table = branch.client_table;
      found.id = projection.id;
      found.data = projection.data;
    }
  }

  void Project(Projection& projection, std::span<const Value> row, Arena& arena) {
    constexpr const char* kTooLarge = "the row's output is larger than 15 MiB; leave out its large columns";
    Value id;
    char* out = json_.data();
    for (const Projection::Field& field : projection.fields) {
      const Value value = field.column >= 0 ? row[field.column] : interpreter_.Evaluate(*field.value);
      if (value.type() == ValueType::kBlob) continue;
      if (field.is_id) id = value;
      // The bound for empty text also covers any number and the closing brace.
      const size_t text_size = value.type() == ValueType::kText ? value.bytes().size() : 0;
      const size_t used = out - json_.data();
      if (used + text_size > kMaxOutputBytes) {
        workspace().Fail(kTooLarge);
        return;
      }
      if (const size_t needed = used + field.prefix.size() + JsonStringBound(text_size);
          needed > json_.size()) {
        json_.resize(needed);
        out = json_.data() + used;
      }
      out = WriteValue(std::ranges::copy(field.prefix, out).out, value);
    }
    if (out == json_.data()) ++out;
    json_[0] = '{';
    *out++ = '}';

    const std::string_view data(json_.data(), out);
    if (data.size() > kMaxOutputBytes) workspace().Fail(kTooLarge);
    if (workspace().failed()) return;
    projection.data = arena.Copy(data);
    projection.id = id.is_null() ? "" : arena.Copy(workspace().ToText(id));
  }

  char* WriteValue(char* out, Value value) {
    constexpr int kLongestInteger = 20;
    switch (value.type()) {
      case ValueType::kText:
        return WriteJsonString(out, value.bytes());
      case ValueType::kInteger:
        return std::to_chars(out, out + kLongestInteger, value.integer()).ptr;
      case ValueType::kReal:
        text_.clear();
        AppendJsonReal(text_, value.real());
        return std::ranges::copy(text_, out).out;
      default:
        return std::copy_n("null", 4, out);
    }
  }

  void EmitRows(DefinitionIndex definition, std::vector<RowOutput>& outputs) {
    if (found_.size() > 1) {
      // The latest of each run sorts first, and stays.
      std::ranges::sort(found_, {},
                        [](const Found& row) { return std::tuple(row.key, row.table, row.id, ~row.order); });
      const auto repeats = std::ranges::unique(
          found_, {}, [](const Found& row) { return std::tie(row.key, row.table, row.id); });
      found_.erase(repeats.begin(), repeats.end());
    }
    for (const Found& row : found_) outputs.push_back({definition, row.key, row.table, row.id, row.data});
  }

  // An entry is a varint count, then that many distinct tuples in ascending order. A tuple is its values,
  // each sized and spelled as in a key. This is part of the stored format.
  void EmitEntries(DefinitionIndex definition, Arena& arena, std::vector<RowOutput>& outputs) {
    const auto content = [](const Found& found) { return std::tie(found.key, found.data); };
    std::ranges::sort(found_, {}, content);
    const auto end = std::ranges::unique(found_, {}, content).begin();
    for (auto run = found_.begin(); run != end;) {
      const std::string_view key = run->key;
      const auto next = std::find_if(run, end, [&](const Found& found) { return found.key != key; });
      tuple_.clear();
      AppendVarint(tuple_, next - run);
      for (; run != next; ++run) tuple_ += run->data;
      outputs.push_back({.definition = definition, .key = key, .data = arena.Copy(tuple_)});
    }
  }

  const Program& program_;
  Interpreter interpreter_;
  size_t column_count_;
  std::vector<Target> targets_;
  std::vector<Projection> projections_;
  uint64_t row_number_ = 0;

  // Kept from row to row for their memory.
  std::vector<Found> found_;
  std::string json_ = "{}";
  std::string key_;
  std::string tuple_;
  std::string text_;
};

RowEvaluator::RowEvaluator(const Plan& plan, std::span<const DefinitionIndex> definitions,
                           const TableName& table, std::span<const std::string> columns)
    : impl_(std::make_unique<Impl>(plan.program(), definitions, table, columns)) {}

RowEvaluator::~RowEvaluator() = default;

Status RowEvaluator::Evaluate(std::span<const Value> row, Arena& arena, std::vector<RowOutput>& outputs) {
  return impl_->Evaluate(row, arena, outputs);
}

}  // namespace sakia::rules
