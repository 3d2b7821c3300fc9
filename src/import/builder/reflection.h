#pragma once

// Reads names out of declarations, so that an attribute and its choices are spelled only in the
// operator's home.

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

namespace ranvier::builder {

/// The last identifier of an enumerator or a pointer to a member. Empty for a nameless enum value.
template <auto value>
consteval auto name_of() {
  // g++ and clang end this with "= ns::Type::name]", or else with "= (ns::Type)7]".
  const std::string_view signature = __PRETTY_FUNCTION__;
  const std::size_t start = signature.find_last_of(":)") + 1;
  const std::size_t length = signature[start - 1] == ')' ? 0 : signature.size() - 1 - start;
  return signature.substr(start, length);
}

/// Of an enum that counts from 0.
template <class Enum, std::size_t index = 0>
void append_enumerators(std::vector<std::string_view>& names) {
  constexpr std::string_view name = name_of<static_cast<Enum>(index)>();
  if constexpr (!name.empty()) {
    names.push_back(name);
    append_enumerators<Enum, index + 1>(names);
  }
}

struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): it stands in for any type.
};

template <class Aggregate, std::size_t... index>
consteval bool takes_initializers(std::index_sequence<index...> /*indices*/) {
  return requires { Aggregate{(void(index), AnyMember{})...}; };
}

/// A base class counts as one.
template <class Aggregate, std::size_t count>
concept HasMembers = takes_initializers<Aggregate>(std::make_index_sequence<count>{}) &&
                     !takes_initializers<Aggregate>(std::make_index_sequence<count + 1>{});

}  // namespace ranvier::builder
