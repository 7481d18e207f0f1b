// Logic, comparison, arithmetic and casts.
#include <algorithm>
#include <array>
#include <functional>

#include "rules/functions.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

// Logic has two values: NULL counts as false, so NOT NULL is 1.
Value And(Arguments args, Workspace&) { return Boolean(std::ranges::all_of(args, IsTrue)); }
Value Or(Arguments args, Workspace&) { return Boolean(std::ranges::any_of(args, IsTrue)); }
Value Not(Arguments args, Workspace&) { return Boolean(!IsTrue(args[0])); }

Value IsNull(Arguments args, Workspace&) { return Boolean(args[0].is_null()); }

template <int64_t kNumber>
Value IsExactly(Arguments args, Workspace&) {
  return Boolean(Equal(args[0], Value::Integer(kNumber)));
}

Value Equals(Arguments args, Workspace&) {
  return std::ranges::all_of(args, IsComparable) ? Boolean(Equal(args[0], args[1])) : Value();
}

template <typename Test>
Value Ordered(Arguments args, Workspace&) {
  return std::ranges::all_of(args, IsComparable) ? Boolean(Test()(Compare(args[0], args[1]), 0)) : Value();
}

Value Between(Arguments args, Workspace&) {
  if (!std::ranges::all_of(args, IsComparable)) return {};
  return Boolean(Compare(args[0], args[1]) >= 0 && Compare(args[0], args[2]) <= 0);
}

Value InList(Arguments args, Workspace&) {
  const Arguments list = args.subspan(1);
  if (std::ranges::any_of(list, [&](Value item) { return Equal(args[0], item); })) return Boolean(true);
  return list.empty() || std::ranges::all_of(args, IsComparable) ? Boolean(false) : Value();
}

Value RealOrNull(double real) { return std::isnan(real) ? Value() : Value::Real(real); }

bool BothIntegers(Value a, Value b) {
  return a.type() == ValueType::kInteger && b.type() == ValueType::kInteger;
}

// Integers that overflow become reals.
template <char kSign>
Value Arithmetic(Arguments args, Workspace&) {
  const Value a = ToNumber(args[0]);
  const Value b = ToNumber(args[1]);
  const auto apply = [](auto x, auto y) {
    if constexpr (kSign == '+') return x + y;
    if constexpr (kSign == '-') return x - y;
    if constexpr (kSign == '*') return x * y;
    if constexpr (kSign == '/') return x / y;
  };
  if (kSign == '/' && ToReal(b) == 0) return {};
  if (BothIntegers(a, b)) {
    const __int128 exact = apply(__int128{a.integer()}, __int128{b.integer()});
    if (exact >= INT64_MIN && exact <= INT64_MAX) return Value::Integer(static_cast<int64_t>(exact));
  }
  return RealOrNull(apply(ToReal(a), ToReal(b)));
}

// SQLite's conversion for %, &, | and shifts, which unlike our cast rounds towards zero.
int64_t Truncate(Value value) {
  return ToInteger(value.type() == ValueType::kReal ? Value::Real(std::trunc(value.real())) : value);
}

Value Remainder(Arguments args, Workspace&) {
  const int64_t divisor = Truncate(args[1]);
  if (divisor == 0) return {};
  const int64_t remainder = divisor == -1 ? 0 : Truncate(args[0]) % divisor;
  const bool integers = BothIntegers(ToNumber(args[0]), ToNumber(args[1]));
  return integers ? Value::Integer(remainder) : Value::Real(static_cast<double>(remainder));
}

template <typename Combine>
Value Bitwise(Arguments args, Workspace&) {
  return Value::Integer(Combine()(Truncate(args[0]), Truncate(args[1])));
}

// A negative distance shifts the other way.
template <int kDirection>
Value Shift(Arguments args, Workspace&) {
  const int64_t bits = Truncate(args[0]);
  const int64_t left = kDirection * std::clamp<int64_t>(Truncate(args[1]), -64, 64);
  if (left < 0) return Value::Integer(bits >> std::min<int64_t>(-left, 63));
  return Value::Integer(left == 64 ? 0 : bits << left);
}

Value Concatenate(Arguments args, Workspace& space) {
  const std::string_view a = space.ToText(args[0]);
  const std::string_view b = space.ToText(args[1]);
  char* const out = space.arena().Allocate(a.size() + b.size());
  return Value::Text({out, std::ranges::copy(b, std::ranges::copy(a, out).out).out});
}

Value Identity(Arguments args, Workspace&) { return args[0]; }
Value AsText(Arguments args, Workspace& space) { return Value::Text(space.ToText(args[0])); }
Value AsInteger(Arguments args, Workspace&) { return Value::Integer(ToInteger(args[0])); }
Value AsReal(Arguments args, Workspace&) { return Value::Real(ToReal(args[0])); }
Value AsNumeric(Arguments args, Workspace&) { return ToNumber(args[0]); }
Value AsBlob(Arguments args, Workspace& space) {
  return args[0].type() == ValueType::kBlob ? args[0] : Value::Blob(space.ToText(args[0]));
}

Value IntegerIfWhole(Arguments args, Workspace&) {
  if (args[0].type() != ValueType::kReal) return args[0];
  const Value whole = Value::Integer(ToInteger(args[0]));
  return Equal(whole, args[0]) ? whole : args[0];
}

// A filter that only an error in its arguments can stop.
Value Evaluates(Arguments, Workspace&) { return Boolean(true); }

constexpr auto kOperators = std::to_array<Function>({
    {"and", And, Function::kTakesNull | Function::kCommutes},
    {"or", Or, Function::kTakesNull | Function::kCommutes},
    {"not", Not, Function::kTakesNull},
    {"is null", IsNull, Function::kTakesNull},
    {"is true", IsExactly<1>, Function::kTakesNull},
    {"is false", IsExactly<0>, Function::kTakesNull},
    {"=", Equals, Function::kCommutes},
    {"!=", Ordered<std::not_equal_to<>>, Function::kCommutes},
    {"<", Ordered<std::less<>>},
    {"<=", Ordered<std::less_equal<>>},
    {">", Ordered<std::greater<>>},
    {">=", Ordered<std::greater_equal<>>},
    {"between", Between},
    {"in list", InList, Function::kTakesNull},
    {"+", Arithmetic<'+'>},
    {"-", Arithmetic<'-'>},
    {"*", Arithmetic<'*'>},
    {"/", Arithmetic<'/'>},
    {"%", Remainder},
    {"&", Bitwise<std::bit_and<>>},
    {"|", Bitwise<std::bit_or<>>},
    {"<<", Shift<1>},
    {">>", Shift<-1>},
    {"||", Concatenate},
    {"unary +", Identity},
    {"cast as text", AsText},
    {"cast as integer", AsInteger},
    {"cast as real", AsReal},
    {"cast as numeric", AsNumeric},
    {"cast as blob", AsBlob},
    {"integer if whole", IntegerIfWhole},
    {"evaluates", Evaluates, Function::kTakesNull | Function::kCommutes},
});

}  // namespace

std::span<const Function> ScalarOperators() { return kOperators; }

}  // namespace sakia::rules
