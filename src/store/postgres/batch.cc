#include "store/postgres/batch.h"

#include <array>

namespace sakia::postgres {

Statement Batch::AsArrays(Statement statement) const {
  SAKIA_CHECK(!empty());
  const size_t first = statement.parameters.size();
  for (const uint32_t type : types_) {
    // One dimension, no NULLs, the elements' type and count, and the first index.
    statement.parameters.push_back(Joined(1U, 0U, type, static_cast<uint32_t>(size_), 1U));
  }
  for (ByteReader in(bytes_); !in.empty();) {
    const size_t fields = in.Fixed<uint16_t>();
    for (size_t i = 0; i < fields; ++i) {
      const size_t length = ByteReader(in.rest()).Fixed<uint32_t>();
      statement.parameters[first + i] += in.Bytes(sizeof(uint32_t) + length);
    }
  }
  return statement;
}

Status Batch::CopyTo(Connection& connection, std::string_view table) const {
  using namespace std::string_view_literals;
  const std::array pieces = {"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"sv, std::string_view(bytes_), "\377\377"sv};
  return connection.CopyIn(fmt::format("COPY {} FROM STDIN (FORMAT binary)", table), pieces);
}

}  // namespace sakia::postgres
