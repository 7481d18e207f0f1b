#include "testing/history.h"

#include "base/testing.h"
#include "replicate/feed.h"

namespace sakia {
namespace {

constexpr const char* kConfig = R"(
config: {edition: 3}
streams:
  notices: {auto_subscribe: true, priority: 1, query: SELECT * FROM notices}
  work:
    auto_subscribe: true
    queries:
      - SELECT * FROM tasks WHERE project IN (SELECT project FROM members WHERE text = auth.user_id())
      - SELECT * FROM tasks WHERE project IN (SELECT project FROM guests WHERE text = auth.user_id())
)";

}  // namespace

struct History::Parts {
  Parts(Store& store, StreamId stream)
      : writer(store, Must(store.AcquireLease(stream, std::chrono::hours(1))), {}) {}

  Writer writer;
  std::unique_ptr<Deployment> deployment;
  std::map<std::string, Feed> feeds;
};

History::History(Store& store)
    : record_{Must(store.CreateStream())}, parts_(std::make_unique<Parts>(store, stream())) {
  record_.building = ConfigId{Number(Must(parts_->writer.ids().Next()))};
  const auto plan = Must(rules::CompilePlan(kConfig, "public", "config"));
  const ConfigRecord config = Deployment::NewRecord(*record_.building, kConfig, *plan);
  parts_->deployment = Must(Deployment::Load({&config, 1}, "public"));
  Must(parts_->writer.Flush({.stream = record_, .configs = {config}}));

  for (const char* name : {"notices", "tasks", "members", "guests"}) {
    auto table = std::make_shared<SourceTable>();
    table->name = {"public", name};
    table->columns = {"id", "project", "text"};
    table->column_signatures = table->columns;
    const TableRecord record{.id = TableId{parts_->feeds.size() + 1},
                             .definitions = parts_->deployment->DefinitionsReading(table->name).front()};
    Feed& feed = parts_->feeds.try_emplace(name, *parts_->deployment, parts_->writer, record).first->second;
    feed.Describe(table);
    feed.BeginBackfill({});
    Must(feed.FinishBackfill({}));
  }
}

History::~History() = default;

std::vector<OpId> History::checkpoints() const {
  std::vector<OpId> ops;
  ops.reserve(committed_.size());
  for (const auto& [op, tables] : committed_) ops.push_back(op);
  return ops;
}

Position History::next_position() const {
  Position position;
  AppendFixed(position.bytes, commits_ + 1);
  return position;
}

void History::Put(const std::string& table, const std::string& id, const std::string& project,
                  const std::string& text) {
  tables_[table][id] = {project, text};
  std::array values = {Value::Text(id), Value::Text(project), Value::Text(text)};
  Must(parts_->feeds.at(table).Apply({.kind = LogEvent::Kind::kInsert, .row = {id, values}}, false));
}

void History::Delete(const std::string& table, const std::string& id) {
  tables_[table].erase(id);
  Must(parts_->feeds.at(table).Apply({.kind = LogEvent::Kind::kDelete, .old_key = id}, false));
}

void History::Scribble(std::mt19937_64& random, int changes) {
  const auto pick = [&](const char* prefix, uint64_t choices) {
    return prefix + std::to_string(random() % choices);
  };
  const std::array<std::string, 8> tables = {"tasks",   "tasks",   "tasks",   "tasks",
                                             "notices", "members", "members", "guests"};
  // Long rows fill chunks, so that they are not all merged into one.
  const size_t longest = random() % 3 == 0 ? 50'000 : 20;
  for (int i = 0; i < changes; ++i) {
    const std::string& table = tables.at(random() % tables.size());
    const bool is_lookup = table == "members" || table == "guests";
    const std::string id = pick("r", is_lookup ? 3 : 8);
    if (random() % 4 == 0) {
      Delete(table, id);
    } else {
      const std::string project = pick("p", 2);
      Put(table, id, project, is_lookup ? pick("u", 2) : std::string(random() % longest, 'x'));
    }
    if (random() % 8 == 0) Flush();
    if (random() % 4 == 0) Commit();
  }
}

void History::Flush() { Must(parts_->writer.Flush({.stream = record_})); }

OpId History::Commit() {
  if (record_.building) record_.active = std::exchange(record_.building, std::nullopt);
  record_.checkpoint = {parts_->writer.ids().last(), next_position()};
  ++commits_;
  committed_[record_.checkpoint.op] = tables_;
  Flush();
  return record_.checkpoint.op;
}

void History::Retire() {
  record_ = {.id = stream(), .retired = true};
  Flush();
}

History::Rows History::Expected(const std::string& user, OpId checkpoint) const {
  Tables tables = committed_.at(checkpoint);
  std::set<std::string> projects;
  for (const char* table : {"members", "guests"}) {
    for (const auto& [id, row] : tables[table]) {
      if (row.second == user) projects.insert(row.first);
    }
  }
  Rows rows;
  for (const std::string table : {"notices", "tasks"}) {
    for (const auto& [id, row] : tables[table]) {
      if (table == "tasks" && !projects.contains(row.first)) continue;
      rows.insert(fmt::format(R"({0} {1} {{"id":"{1}","project":"{2}","text":"{3}"}})", table, id, row.first,
                              row.second));
    }
  }
  return rows;
}

}  // namespace sakia
