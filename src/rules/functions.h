// The operators and functions of queries. Their names are in fingerprints, so they never change.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/value.h"
#include "rules/workspace.h"

namespace sakia::rules {

using Arguments = std::span<const Value>;

struct Function {
  enum Trait : uint8_t {
    kTakesNull = 1,  // Otherwise a NULL argument gives NULL, without a call.
    kCanFail = 2,
    kCommutes = 4,
  };
  static constexpr size_t kAny = SIZE_MAX;

  bool Has(Trait trait) const { return (traits & trait) != 0; }

  std::string_view name;
  Value (*call)(Arguments, Workspace&);
  uint8_t traits = 0;
  // How many arguments a call by name may have.
  size_t fewest = 1;
  size_t most = 1;
};

// A function that SQL may call by name, or null.
const Function* FindFunction(std::string_view name);
// Requires the name of an operator.
const Function& FindOperator(std::string_view name);

// The tables that those search.
std::span<const Function> ScalarOperators();
std::span<const Function> JsonOperators();
std::span<const Function> JsonFunctions();
std::span<const Function> TimeFunctions();
std::span<const Function> GeometryFunctions();

}  // namespace sakia::rules
