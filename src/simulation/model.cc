#include "simulation/model.h"

namespace sakia {
namespace {

std::string Column(const std::string& row, std::string_view name) {
  const size_t start = row.find(fmt::format(R"("{}":")", name)) + name.size() + 4;
  return row.substr(start, row.find('"', start) - start);
}

}  // namespace

std::string SyncConfig(int revision) {
  return fmt::format(R"(
config: {{edition: 3}}
streams:
  work:
    auto_subscribe: true
    query: SELECT * FROM tasks WHERE id != '{}' AND project IN
      (SELECT project FROM tasks WHERE id = auth.user_id() AND text != '{}')
  notices: {{auto_subscribe: true, priority: 1, query: SELECT * FROM notices WHERE id != '{}'}}
  unused: {{query: SELECT id FROM tasks WHERE project = 'none'}}
)",
                     (revision + 2) / 3, (revision + 1) / 3, revision / 3);
}

bool Model::Advance(const TestClient::Rows& rows) {
  for (; reached_ < source_.transactions(); ++reached_) {
    if (rows == Visible(reached_)) return true;
  }
  return false;
}

TestClient::Rows Model::Visible(size_t transaction) const {
  const FakeSource::Rows all = source_.RowsAfter(transaction);
  std::string project;
  for (const std::string& row : all) {
    if (row.starts_with("tasks") && Column(row, "id") == user_) project = Column(row, "project");
  }
  TestClient::Rows visible;
  for (std::string row : all) {
    if (row.starts_with("notices") || Column(row, "project") == project)
      visible.insert(row.insert(row.find(' '), ' ' + Column(row, "id")));
  }
  return visible;
}

}  // namespace sakia
