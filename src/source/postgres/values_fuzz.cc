// Decodes any text as a value of any type. The first bytes choose the options and the type.
#include "source/postgres/value_decoder.h"

namespace sakia::postgres {
namespace {

TypePtr ReadType(ByteReader& in, int depth) {
  using Kind = Type::Kind;
  const auto choice = in.Fixed<uint8_t>();
  // Half of the choices are structures, until they would be too deep.
  const int scalars = static_cast<int>(Kind::kArray);
  const bool structure = depth < 4 && (choice & 0x80) != 0;
  Type type{.kind = static_cast<Kind>(structure ? scalars + (choice % 4) : choice % scalars)};
  type.delimiter = (choice & 0x40) != 0 ? ';' : ',';
  if (type.kind == Kind::kArray || type.kind == Kind::kRange) type.element = ReadType(in, depth + 1);
  if (type.kind == Kind::kMultirange)
    type.element = std::make_shared<Type>(Type{.kind = Kind::kRange, .element = ReadType(in, depth + 1)});
  for (int left = type.kind == Kind::kComposite ? choice / 4 % 4 : 0; left > 0; --left)
    type.members.push_back({R"("m")", ReadType(in, depth + 1)});
  return std::make_shared<Type>(std::move(type));
}

}  // namespace
}  // namespace sakia::postgres

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sakia::ByteReader in({reinterpret_cast<const char*>(data), size});
  const auto choice = in.Fixed<uint8_t>();
  sakia::postgres::ValueDecoder decoder({(choice & 4) != 0, static_cast<uint8_t>(choice % 4 * 3), true});
  const sakia::postgres::TypePtr type = sakia::postgres::ReadType(in, 0);
  sakia::Arena arena;
  // The copy reads every byte, so a value that points astray is caught.
  if (sakia::Value value; decoder.Decode(*type, in.rest(), arena, value) && value.has_bytes())
    sakia::FastDigest(std::string(value.bytes()));
  return 0;
}
