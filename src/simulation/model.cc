#include "simulation/model.h"

#include <algorithm>

namespace sakia {
namespace {

// A row is `table {"id":"...","project":"...","text":"..."}`.
std::string_view Column(std::string_view row, std::string_view quoted_name) {
  const size_t start = row.find(quoted_name) + quoted_name.size() + 2;
  return row.substr(start, row.find('"', start) - start);
}

std::string_view IdOf(std::string_view row) { return Column(row, R"("id")"); }
std::string_view ProjectOf(std::string_view row) { return Column(row, R"("project")"); }

}  // namespace

std::string SyncConfig(uint64_t generation, uint64_t revision) {
  return fmt::format(R"(
config: {{edition: 3}}
streams:
  work:
    auto_subscribe: true
    query: SELECT * FROM tasks WHERE id != '{0}.{1}' AND project IN
      (SELECT project FROM tasks WHERE id = auth.user_id() AND text != '{0}.{2}')
  notices: {{auto_subscribe: true, priority: 1, query: SELECT * FROM notices WHERE id != '{0}.{3}'}}
  unused: {{query: SELECT id FROM tasks WHERE project = '{0}'}}
)",
                     generation, (revision + 2) / 3, (revision + 1) / 3, revision / 3);
}

bool Model::Advance(const TestClient::Rows& rows, uint64_t write_checkpoint) {
  while (!promises_.empty() && promises_.begin()->first <= write_checkpoint)
    reached_ = std::max(reached_, promises_.extract(promises_.begin()).mapped());
  for (; reached_ < source_.transactions(); ++reached_) {
    if (Sees(reached_, rows)) return true;
  }
  return false;
}

bool Model::IsCurrent(const TestClient::Rows& rows) const {
  return promises_.empty() && Sees(source_.transactions() - 1, rows);
}

bool Model::Sees(size_t transaction, const TestClient::Rows& rows) const {
  const FakeSource::Rows& all = source_.RowsAfter(transaction);
  std::string_view project;
  for (const std::string& row : all) {
    if (row.starts_with("tasks") && IdOf(row) == user_) project = ProjectOf(row);
  }
  size_t visible = 0;
  std::string as_held;
  for (const std::string& row : all) {
    if (!row.starts_with("notices") && ProjectOf(row) != project) continue;
    const size_t gap = row.find(' ');
    if (!rows.contains(as_held.assign(row, 0, gap + 1).append(IdOf(row)).append(row, gap))) return false;
    ++visible;
  }
  return visible == rows.size();
}

}  // namespace sakia
