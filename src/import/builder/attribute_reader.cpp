#include "import/builder/attribute_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "graph/imported_model.h"

namespace ranvier::builder {
namespace {

constexpr const char* required = "required";

std::string describe(const AttributeValue& value) {
  if (const auto* word = std::get_if<std::string>(&value.held)) return format_text("'{}'", *word);
  const auto* list = std::get_if<std::vector<double>>(&value.held);
  if (list == nullptr) return "a model";
  return list->size() == 1 ? join(*list) : format_text("[{}]", join(*list));
}

}  // namespace

const AttributeValue* AttributeReader::find(AttributeInfo info) {
  const std::string& name = known_.emplace_back(std::move(info)).name;
  require(std::ranges::count(given_, name, &Attribute::name) <= 1,
          "attribute '{}' is given more than once", name);
  const auto found = std::ranges::find(given_, name, &Attribute::name);
  return found == given_.end() ? nullptr : &found->value;
}

void AttributeReader::refuse(const AttributeValue& value) const {
  fail(ErrorKind::bad_model, "attribute '{}' takes {}; got {}", known_.back().name,
       known_.back().accepts, describe(value));
}

void AttributeReader::finish() const {
  std::vector<std::string_view> names(known_.size());
  std::ranges::transform(known_, names.begin(), &AttributeInfo::name);
  for (const Attribute& attribute : given_) {
    if (std::ranges::find(names, attribute.name) != names.end()) continue;
    fail(ErrorKind::bad_model, "there is no attribute '{}'; the operator has {}", attribute.name,
         names.empty() ? "none" : join(names));
  }
  for (const AttributeInfo& info : known_) {
    require(info.initial != required || std::ranges::count(given_, info.name, &Attribute::name) > 0,
            "attribute '{}' is missing: it takes {}", info.name, info.accepts);
  }
}

const std::vector<double>& AttributeReader::numbers(const AttributeValue& value, std::size_t fewest,
                                                    std::size_t most) const {
  const auto* list = std::get_if<std::vector<double>>(&value.held);
  if (list == nullptr || list->size() < fewest || list->size() > most ||
      std::ranges::any_of(*list, [](double number) { return std::isnan(number); })) {
    refuse(value);
  }
  return *list;
}

std::vector<std::int64_t> AttributeReader::integers(const AttributeValue& value, std::size_t fewest,
                                                    std::size_t most) const {
  const std::vector<double>& list = numbers(value, fewest, most);
  for (const double number : list) {
    // Beyond 2^53 the caller's integer may have been rounded on its way here.
    if (number != std::floor(number) || std::abs(number) >= 0x1p53) refuse(value);
  }
  return {list.begin(), list.end()};
}

std::int64_t AttributeReader::integer(const std::string& name, std::int64_t initial, double min,
                                      double max) {
  const AttributeValue* value =
      find({name, min < 0 ? "an integer" : "an integer from 0", std::to_string(initial)});
  if (value == nullptr) return initial;
  const std::int64_t number = integers(*value, 1, 1)[0];
  if (static_cast<double>(number) < min || static_cast<double>(number) > max) refuse(*value);
  return number;
}

std::size_t AttributeReader::choice(const std::string& name, std::size_t initial,
                                    std::span<const std::string_view> names) {
  const AttributeValue* value = find({name, join(names), std::string(names[initial])});
  if (value == nullptr) return initial;
  const auto* word = std::get_if<std::string>(&value->held);
  const auto found = word == nullptr ? names.end() : std::ranges::find(names, *word);
  if (found == names.end()) refuse(*value);
  return found - names.begin();
}

void AttributeReader::read(const std::string& name, bool& member) {
  if (const AttributeValue* value = find({name, "true or false", member ? "true" : "false"})) {
    const double number = numbers(*value, 1, 1)[0];
    if (number != 0 && number != 1) refuse(*value);
    member = number == 1;
  }
}

void AttributeReader::read(const std::string& name, float& member) {
  if (const AttributeValue* value = find({name, "a number", format_text("{}", member)})) {
    member = static_cast<float>(numbers(*value, 1, 1)[0]);
  }
}

void AttributeReader::read(const std::string& name, std::vector<std::int64_t>& member) {
  if (const AttributeValue* value = find({name, "a list of integers", "empty"})) {
    member = integers(*value, 0, Shape::max_rank);
  }
}

void AttributeReader::read(const std::string& name, std::string& member) {
  if (const AttributeValue* value = find({name, "text", required})) {
    const auto* word = std::get_if<std::string>(&value->held);
    if (word == nullptr || word->empty()) refuse(*value);
    member = *word;
  }
}

void AttributeReader::read(const std::string& /*name*/,
                           std::shared_ptr<std::atomic<std::uint64_t>>& member) {
  std::uint64_t seed = 0;
  read("seed", seed);
  member = std::make_shared<std::atomic<std::uint64_t>>(seed);
}

void AttributeReader::read(const std::string& name,
                           std::array<std::int64_t, ops::Window::max_axes>& member) {
  if (const AttributeValue* value = find({name, "an integer for each spatial axis", "0"})) {
    std::ranges::copy(integers(*value, 1, member.size()), member.begin());
  }
}

void AttributeReader::read(const std::string& name, std::array<float, 4>& member) {
  if (const AttributeValue* value = find({name, "4 numbers", join(member)})) {
    std::ranges::copy(numbers(*value, 4, 4), member.begin());
  }
}

void AttributeReader::read(const std::string& name, ops::Activation& member) {
  using ops::Activation;
  constexpr std::array<std::pair<std::string_view, Activation>, 4> named{
      {{"none", Activation::none()},
       {"relu", Activation::relu()},
       {"relu1", Activation::relu1()},
       {"relu6", Activation::relu6()}}};
  const AttributeValue* value = find({name, "none, relu, relu1, relu6, or {min, max}", "none"});
  if (value == nullptr) return;
  const auto* word = std::get_if<std::string>(&value->held);
  for (const auto& [key, activation] : named) {
    if (word == nullptr || *word != key) continue;
    member = activation;
    return;
  }
  const std::vector<double>& bounds = numbers(*value, 2, 2);
  member = {static_cast<float>(bounds[0]), static_cast<float>(bounds[1])};
}

void AttributeReader::read(const std::string& name, std::shared_ptr<const Graph>& member) {
  if (const AttributeValue* value = find({name, "a model without variables", required})) {
    const auto* model = std::get_if<Model>(&value->held);
    if (model == nullptr || !model->contents().initial_state.empty()) refuse(*value);
    member = std::make_shared<const Graph>(model->contents().graph);
  }
}

void AttributeReader::read(const std::string& /*name*/, ops::Window& member) {
  using ops::WindowAxis;
  constexpr std::array<std::pair<const char*, std::int64_t WindowAxis::*>, 4> lists{
      {{"strides", &WindowAxis::stride},
       {"dilations", &WindowAxis::dilation},
       {"pads_before", &WindowAxis::pad_before},
       {"pads_after", &WindowAxis::pad_after}}};
  static_assert(HasMembers<WindowAxis, lists.size()> && HasMembers<ops::Window, 2>);
  std::vector<WindowAxis>& axes = member.axes;
  for (const auto& [name, field] : lists) {
    const AttributeValue* value =
        find({name, "an integer for each spatial axis", std::to_string(WindowAxis{}.*field)});
    if (value == nullptr) continue;
    const std::vector<std::int64_t> list = integers(*value, 1, ops::Window::max_axes);
    if (!axes.empty() && axes.size() != list.size()) refuse(*value);
    axes.resize(list.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) axes[axis].*field = list[axis];
  }
  if (axes.empty()) axes.resize(spatial_axes_);
  read("padding", member.padding);
}

}  // namespace ranvier::builder
