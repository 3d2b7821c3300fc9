#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "import/builder/reflection.h"
#include "ops/activation.h"
#include "ops/window.h"
#include "ranvier/builder.h"

namespace ranvier::builder {

/// For messages and the manual.
struct AttributeInfo {
  std::string name;
  std::string accepts;
  std::string initial;
};

/// Sets an operator's members from the attributes that a caller gave, and notes which there are.
class AttributeReader {
 public:
  /// A window for which no list is given has `spatial_axes` axes.
  AttributeReader(std::span<const Attribute> given, std::size_t spatial_axes)
      : given_(given), spatial_axes_(spatial_axes) {}

  void read(const std::string& name, bool& member);
  void read(const std::string& name, float& member);
  void read(const std::string& name, std::vector<std::int64_t>& member);
  void read(const std::string& name, std::array<std::int64_t, ops::Window::max_axes>& member);
  void read(const std::string& name, std::array<float, 4>& member);
  void read(const std::string& name, ops::Activation& member);
  void read(const std::string& name, std::shared_ptr<const Graph>& member);
  /// It has no default.
  void read(const std::string& name, std::string& member);
  /// A stream of random numbers, as its `seed`.
  void read(const std::string& name, std::shared_ptr<std::atomic<std::uint64_t>>& member);
  /// As `strides`, `dilations`, `pads_before`, `pads_after` and `padding`.
  void read(const std::string& name, ops::Window& member);

  template <std::integral T>
  void read(const std::string& name, T& member) {
    using Limits = std::numeric_limits<T>;
    member = static_cast<T>(integer(name, static_cast<std::int64_t>(member),
                                    static_cast<double>(Limits::min()),
                                    static_cast<double>(Limits::max())));
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  void read(const std::string& name, Enum& member) {
    std::vector<std::string_view> names;
    append_enumerators<Enum>(names);
    member = static_cast<Enum>(choice(name, static_cast<std::size_t>(member), names));
  }

  /// Throws if an attribute was given that nothing has read, or one without a default was not.
  void finish() const;

  [[nodiscard]] const std::vector<AttributeInfo>& known() const { return known_; }

 private:
  /// Null if it was not given.
  const AttributeValue* find(AttributeInfo info);
  /// Refuses the attribute that was last looked for.
  [[noreturn]] void refuse(const AttributeValue& value) const;
  [[nodiscard]] const std::vector<double>& numbers(const AttributeValue& value, std::size_t fewest,
                                                   std::size_t most) const;
  [[nodiscard]] std::vector<std::int64_t> integers(const AttributeValue& value, std::size_t fewest,
                                                   std::size_t most) const;
  std::int64_t integer(const std::string& name, std::int64_t initial, double min, double max);
  std::size_t choice(const std::string& name, std::size_t initial,
                     std::span<const std::string_view> names);

  std::span<const Attribute> given_;
  std::size_t spatial_axes_;
  std::vector<AttributeInfo> known_;
};

}  // namespace ranvier::builder
