// Postgres's types, reduced to what decoding their text needs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "base/value.h"

namespace sakia::postgres {

using Oid = uint32_t;

// Lower ones belong to Postgres itself.
inline constexpr Oid kFirstUserOid = 16384;

struct Type;
using TypePtr = std::shared_ptr<const Type>;

struct Type {
  enum class Kind : uint8_t {
    kText,  // Postgres's text, unchanged.
    kJson,  // The same, but not quoted inside a structure.
    kInteger,
    kReal,
    kBool,
    kBytea,
    kDate,
    kTime,
    kTimestamp,
    kTimestampTz,
    kLsn,
    kArray,
    kComposite,
    kRange,
    kMultirange,
  };

  struct Member {
    std::string json_name;  // In quotes.
    TypePtr type;
  };

  Kind kind = Kind::kText;
  Oid oid = 0;           // For a domain, its base type's.
  TypePtr element;       // Of an array or range. A multirange's is its range.
  char delimiter = ',';  // Between an array's elements.
  std::vector<Member> members;
  // Changes with anything that changes how stored values read, such as a member's name or an enum's label.
  Digest fingerprint;
};

// Of a type that is no structure or domain. Any that is not known is text.
Type::Kind ScalarKind(Oid oid);
ValueType ValueTypeOf(Oid oid);

// What the catalog says of one type.
struct TypeFacts {
  char category = 'b';  // pg_type.typtype
  char delimiter = ',';
  Oid inner = 0;  // A domain's base, an array's element, a range's subtype or a multirange's range.
  std::string labels;
  std::vector<std::pair<std::string, Oid>> members;
};

// Links facts into Types. One thread at a time.
class TypeResolver {
 public:
  // Structures nested deeper than this are text.
  static constexpr int kMaxDepth = 32;

  // Borrows `facts`. `custom_types` is ValueOptions'.
  TypeResolver(const std::map<Oid, TypeFacts>& facts, bool custom_types)
      : facts_(facts), custom_types_(custom_types) {}

  // A type without facts is taken for text, so the result is right only if there were facts for all of
  // used().
  TypePtr Resolve(Oid oid, int depth = 0);

  const std::set<Oid>& used() const { return used_; }

 private:
  const TypeFacts& Find(Oid oid);
  Type Build(Oid oid, int depth);

  const std::map<Oid, TypeFacts>& facts_;
  bool custom_types_;
  std::set<Oid> used_;
  std::map<std::pair<Oid, int>, TypePtr> resolved_;
};

}  // namespace sakia::postgres
