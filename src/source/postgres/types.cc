#include "source/postgres/types.h"

#include "base/arena.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace sakia::postgres {
namespace {

using enum Type::Kind;

// The same in every version of Postgres.
constexpr Oid kFloat8 = 701;
constexpr Oid kLine = 628;

}  // namespace

Type::Kind ScalarKind(Oid oid) {
  static const std::map<Oid, Type::Kind> kinds = {
      {16, kBool},    {17, kBytea},       {20, kInteger},       {21, kInteger},   {23, kInteger},
      {26, kInteger}, {114, kJson},       {700, kReal},         {kFloat8, kReal}, {1082, kDate},
      {1083, kTime},  {1114, kTimestamp}, {1184, kTimestampTz}, {3220, kLsn},     {3802, kJson},
  };
  const auto found = kinds.find(oid);
  return found == kinds.end() ? kText : found->second;
}

ValueType ValueTypeOf(Oid oid) {
  const Type::Kind kind = ScalarKind(oid);
  if (kind == kInteger || kind == kBool) return ValueType::kInteger;
  if (kind == kReal) return ValueType::kReal;
  return kind == kBytea ? ValueType::kBlob : ValueType::kText;
}

const TypeFacts& TypeResolver::Find(Oid oid) {
  used_.insert(oid);
  static const TypeFacts unknown;
  const auto found = facts_.find(oid);
  return found == facts_.end() ? unknown : found->second;
}

TypePtr TypeResolver::Resolve(Oid oid, int depth) {
  while (Find(oid).category == 'd') oid = Find(oid).inner;
  TypePtr& type = resolved_[{oid, depth}];
  if (!type) type = std::make_shared<const Type>(Build(oid, depth));
  return type;
}

Type TypeResolver::Build(Oid oid, int depth) {
  const TypeFacts& facts = Find(oid);
  Type type{.kind = ScalarKind(oid), .oid = oid};
  std::string shape;
  AppendFixed(shape, oid);
  AppendSized(shape, facts.labels);

  if (depth < kMaxDepth) {
    // A line's text, {A,B,C}, is that of an array.
    if (const Oid inner = oid == kLine ? kFloat8 : facts.inner; inner != 0) {
      type.element = Resolve(inner, depth + 1);
      type.delimiter = Find(inner).delimiter;
      AppendDigest(shape, type.element->fingerprint);
    }
    Arena arena;
    for (const auto& [name, member] : facts.members) {
      type.members.push_back({JsonString(RepairUtf8(name, arena)), Resolve(member, depth + 1)});
      AppendSized(shape, name);
      AppendDigest(shape, type.members.back().type->fingerprint);
    }

    if (facts.category == 'b' && type.element) {
      const bool built_in =
          facts.inner != 0 && facts.inner < kFirstUserOid && Find(facts.inner).category == 'b';
      if (built_in || custom_types_) type.kind = kArray;
    } else if (custom_types_) {
      if (facts.category == 'c') type.kind = kComposite;
      if (facts.category == 'r') type.kind = kRange;
      if (facts.category == 'm') type.kind = kMultirange;
    }
  }
  type.fingerprint = FastDigest(shape);
  return type;
}

}  // namespace sakia::postgres
