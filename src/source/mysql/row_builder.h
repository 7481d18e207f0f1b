// Cells to rows, for the copy and the log alike. docs/mysql.md gives the value of each type.
#pragma once

#include "source/mysql/table.h"

namespace sakia::mysql {

// `cells` has one for each of the table's fields. The results point into it and into `arena`.
Row BuildRow(const Table& table, std::span<const Cell> cells, Arena& arena);
std::string_view BuildKey(const Table& table, std::span<const Cell> cells, Arena& arena);

ValueType ValueTypeOf(const Field& field);

}  // namespace sakia::mysql
