// The ST_ functions, over WKB and PostGIS's extended WKB.
#include <array>
#include <bit>
#include <charconv>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "rules/functions.h"
#include "rules/unicode.h"
#include "rules/values.h"

namespace sakia::rules {
namespace {

constexpr const char* kMalformed =
    "malformed geometry: the ST_ functions need WKB or EWKB, as a blob or hex text";

// Numbered as in WKB.
enum Shape : uint8_t { kPoint = 1, kLine, kPolygon, kMultiPoint, kMultiLine, kMultiPolygon, kCollection };

constexpr auto kShapeNames =
    std::to_array<std::string_view>({"", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString",
                                     "MultiPolygon", "GeometryCollection"});

struct Header {
  bool little_endian = false;
  Shape shape = kPoint;
  bool has_z = false;
  bool has_m = false;
};

class WkbReader {
 public:
  WkbReader(Value value, Workspace& space)
      : in_(value.type() == ValueType::kBlob ? value.bytes() : Unhex(space.ToText(value), space.arena())) {}

  bool ok() const { return in_.ok(); }
  void Fail() { in_.Fail(); }

  Header ReadHeader() {
    Header header;
    const auto order = in_.Fixed<uint8_t>();
    header.little_endian = order == 1;
    const uint32_t type = ReadCount(header);
    if ((type & 0x20000000) != 0) ReadCount(header);  // The SRID.
    // EWKB gives dimensions as flags; ISO WKB adds thousands to the shape.
    const uint32_t code = type & 0x0fffffff;
    header.has_z = (type & 0x80000000) != 0 || (code / 1000 & 1) != 0;
    header.has_m = (type & 0x40000000) != 0 || (code / 1000 & 2) != 0;
    if (order > 1 || code >= 4000 || code % 1000 < kPoint || code % 1000 > kCollection) {
      Fail();
    } else {
      header.shape = static_cast<Shape>(code % 1000);
    }
    return header;
  }

  uint32_t ReadCount(const Header& header) {
    const auto bits = in_.Fixed<uint32_t>();
    return header.little_endian ? __builtin_bswap32(bits) : bits;
  }

  double ReadReal(const Header& header) {
    const auto bits = in_.Fixed<uint64_t>();
    return std::bit_cast<double>(header.little_endian ? __builtin_bswap64(bits) : bits);
  }

  // Whether the body that comes next has no points. An empty point is written with NaNs.
  bool AtEmpty(const Header& header) const {
    WkbReader ahead = *this;
    return header.shape == kPoint ? std::isnan(ahead.ReadReal(header)) : ahead.ReadCount(header) == 0;
  }

 private:
  // Empty unless `digits` is hex.
  static std::string_view Unhex(std::string_view digits, Arena& arena) {
    if (digits.size() % 2 != 0) return {};
    const std::span<char> bytes = arena.Array<char>(digits.size() / 2);
    const char* in = digits.data();
    for (char& byte : bytes) {
      uint8_t number = 0;
      if (std::from_chars(in, in + 2, number, 16).ptr != in + 2) return {};
      byte = static_cast<char>(number);
      in += 2;
    }
    return {bytes.data(), bytes.size()};
  }

  ByteReader in_;
};

// Writes a geometry as WKT or as GeoJSON, which nest their lists alike.
class GeometryWriter {
 public:
  GeometryWriter(WkbReader& in, bool json, std::string& out) : in_(in), json_(json), out_(out) {}

  void Geometry(int depth) {
    constexpr int kDeepest = 32;
    if (depth > kDeepest) in_.Fail();
    const Header header = in_.ReadHeader();
    const std::string_view name = kShapeNames[header.shape];
    if (json_) {
      out_.append(R"({"type":")")
          .append(name)
          .append(header.shape == kCollection ? R"(","geometries":)" : R"(","coordinates":)");
      Body(header, depth);
      out_ += '}';
      return;
    }
    for (const char c : name) out_ += UpperAscii(c);
    if (header.has_z || header.has_m)
      out_.append(" ").append(header.has_z ? "Z" : "").append(header.has_m ? "M " : " ");
    const bool empty = in_.AtEmpty(header);
    if (empty && !out_.ends_with(' ')) out_ += ' ';
    const bool wrap = header.shape == kPoint && !empty;
    if (wrap) out_ += '(';
    Body(header, depth);
    if (wrap) out_ += ')';
  }

 private:
  void Body(const Header& header, int depth) {
    const bool empty = in_.AtEmpty(header);
    const size_t start = out_.size();
    const auto points = [&] { List(header, [&] { Point(header); }); };
    if (header.shape == kPoint) {
      Point(header);
    } else if (header.shape == kLine) {
      points();
    } else if (header.shape == kPolygon) {
      List(header, points);
    } else if (header.shape == kCollection) {
      List(header, [&] { Geometry(depth + 1); });
    } else {
      List(header, [&] {
        const Header part = in_.ReadHeader();
        if (part.shape + (kMultiPoint - kPoint) != header.shape) in_.Fail();
        Body(part, depth);
      });
    }
    if (empty) out_.replace(start, out_.size() - start, json_ ? "[]" : "EMPTY");
  }

  template <typename Item>
  void List(const Header& header, Item item) {
    out_ += json_ ? '[' : '(';
    const uint32_t count = in_.ReadCount(header);
    for (uint32_t i = 0; i < count && in_.ok(); ++i) {
      if (i > 0) out_ += ',';
      item();
    }
    out_ += json_ ? ']' : ')';
  }

  void Point(const Header& header) {
    if (json_) out_ += '[';
    for (int axis = 0; axis < (header.has_z ? 3 : 2); ++axis) {
      if (axis > 0) out_ += json_ ? ',' : ' ';
      (json_ ? AppendJsonReal : AppendReal)(out_, in_.ReadReal(header));
    }
    const double measure = header.has_m ? in_.ReadReal(header) : 0;
    if (json_) {
      out_ += ']';  // GeoJSON has no measures.
    } else if (header.has_m) {
      AppendReal(out_ += ' ', measure);
    }
  }

  WkbReader& in_;
  bool json_;
  std::string& out_;
};

template <bool kJson>
Value Write(Arguments args, Workspace& space) {
  WkbReader in(args[0], space);
  const Value text = space.BuildText([&](std::string& out) { GeometryWriter(in, kJson, out).Geometry(0); });
  return in.ok() ? text : space.Fail(kMalformed);
}

template <int kAxis>
Value Coordinate(Arguments args, Workspace& space) {
  WkbReader in(args[0], space);
  const Header header = in.ReadHeader();
  if (in.ok() && header.shape != kPoint) return {};
  const std::array<double, 2> point = {in.ReadReal(header), in.ReadReal(header)};
  if (!in.ok()) return space.Fail(kMalformed);
  return std::isnan(point[kAxis]) ? Value() : Value::Real(point[kAxis]);
}

constexpr auto kFunctions = std::to_array<Function>({
    {"st_astext", Write<false>, Function::kCanFail},
    {"st_asgeojson", Write<true>, Function::kCanFail},
    {"st_x", Coordinate<0>, Function::kCanFail},
    {"st_y", Coordinate<1>, Function::kCanFail},
});

}  // namespace

std::span<const Function> GeometryFunctions() { return kFunctions; }

}  // namespace sakia::rules
