#include "import/nnapi/forms.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>

#include "base/error.h"

namespace ranvier::nnapi {
namespace {

using enum OperandCode;

constexpr std::uint32_t code_count = static_cast<std::uint32_t>(model) + 1;

template <class... Codes>
constexpr std::uint32_t bits(Codes... codes) {
  return ((1U << static_cast<std::uint32_t>(codes)) | ...);
}

constexpr std::uint32_t floats = bits(tensor_float32, tensor_float16);
constexpr std::uint32_t any_value = bits(model) - 1;

std::uint32_t named_codes(std::string_view name, std::uint32_t main) {
  const bool is_float = (main & floats) != 0;
  const auto names = std::to_array<std::pair<std::string_view, std::uint32_t>>({
      {"T", main},
      {"i", bits(int32)},
      {"b", bits(boolean)},
      {"f", main == bits(tensor_float16) ? bits(float16) : bits(float32)},
      {"f32", bits(float32)},
      {"f16", bits(float16)},
      {"F", floats},
      {"Q", bits(tensor_quant8_asymm, tensor_quant8_asymm_signed)},
      {"F32", bits(tensor_float32)},
      {"F16", bits(tensor_float16)},
      {"I32", bits(tensor_int32)},
      {"B8", bits(tensor_bool8)},
      {"U8", bits(tensor_quant8_asymm)},
      {"I8", bits(tensor_quant8_asymm_signed)},
      {"S8", bits(tensor_quant8_symm)},
      {"PC", bits(tensor_quant8_symm_per_channel)},
      {"S16", bits(tensor_quant16_symm)},
      {"U16", bits(tensor_quant16_asymm)},
      {"BIAS", is_float ? main : bits(tensor_int32)},
      {"BOX", is_float ? main : bits(tensor_quant16_asymm)},
      {"ANY", any_value & ~bits(float32, float16, int32, uint32, boolean)},
      {"VALUE", any_value},
      {"MODEL", bits(model)},
  });
  const auto* found = std::ranges::find_if(names, [&](const auto& n) { return n.first == name; });
  require(found != names.end() && found->second != 0, "'{}' names no type here", name);
  return found->second;
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool take(std::string_view symbol) {
    skip_spaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }
  std::string_view word() {
    skip_spaces();
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(" /@?*+{}-"));
    require(!taken.empty(), "expected a name or a number at '{}'", rest_);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::size_t number() { return std::stoul(std::string(word())); }
  bool at_end() {
    skip_spaces();
    return rest_.empty();
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  std::string_view rest_;
};

ListRule parse_list(std::string_view text, std::uint32_t main) {
  ListRule list;
  Scanner scanner(text);
  while (!scanner.at_end()) {
    if (scanner.take("}")) continue;
    if (scanner.take("{")) list.counts.push_back(list.operands.size());
    OperandRule rule;
    do {
      rule.codes |= named_codes(scanner.word(), main);
    } while (scanner.take("/"));
    if (scanner.take("@")) {
      rule.min_rank = scanner.number();
      rule.max_rank = scanner.take("-") ? scanner.number() : rule.min_rank;
    }
    rule.is_optional = scanner.take("?");
    list.operands.insert(list.operands.end(), scanner.take("*") ? scanner.number() : 1, rule);
    if (scanner.take("+")) list.repeated = list.operands.size() - 1;
  }
  list.counts.push_back(list.operands.size());
  return list;
}

void parse_alternative(std::string_view text, std::vector<Form>& forms) {
  const std::size_t arrow = text.find("->");
  require(arrow != std::string_view::npos, "'{}' lacks its outputs", text);
  const std::size_t colon = text.find(':');
  const std::size_t start = colon == std::string_view::npos ? 0 : colon + 1;
  const auto add = [&](std::uint32_t main) {
    forms.push_back({parse_list(text.substr(start, arrow - start), main),
                     parse_list(text.substr(arrow + 2), main)});
  };
  if (start == 0) return add(0);
  for (Scanner types(text.substr(0, colon)); !types.at_end();) {
    const std::uint32_t codes = named_codes(types.word(), 0);
    for (std::uint32_t code = 0; code < code_count; ++code) {
      if ((codes >> code & 1) != 0) add(1U << code);
    }
  }
}

bool has_type(const Declaration& operand, const OperandRule& rule) {
  return operand.code <= model && (rule.codes & bits(operand.code)) != 0;
}

bool has_rank(const Declaration& operand, const OperandRule& rule) {
  if (rule.is_optional || !operand.shape || !is_tensor(operand.code)) return true;
  return operand.shape->rank() >= rule.min_rank && operand.shape->rank() <= rule.max_rank;
}

// The inputs and then the outputs, numbered as one list.
struct Place {
  Place(const Form& form, const Declarations& operands, std::size_t position)
      : is_input(position < operands.input_count()),
        index(is_input ? position : position - operands.input_count()),
        operand(is_input ? operands.input(index) : operands.output(index)),
        rule(is_input ? form.inputs.at(index, operands.input_count())
                      : form.outputs.at(index, operands.output_count())) {}

  bool is_input;
  std::size_t index;
  const Declaration& operand;
  const OperandRule& rule;
};

std::string describe_counts(const std::vector<Form>& forms, ListRule Form::* list) {
  std::set<std::pair<std::size_t, bool>> counts;
  for (const Form& form : forms) {
    for (const std::size_t count : (form.*list).counts) {
      counts.emplace(count, (form.*list).repeated && count == (form.*list).operands.size());
    }
  }
  std::vector<std::string> texts;
  texts.reserve(counts.size());
  for (const auto& [count, or_more] : counts) {
    texts.push_back(format_text("{}{}", count, or_more ? " or more" : ""));
  }
  return join(texts, " or ");
}

[[noreturn]] void fail_at(const Place& place, std::uint32_t codes) {
  const std::string name = format_text("{} {}", place.is_input ? "input" : "output", place.index);
  const OperandRule& rule = place.rule;
  if (has_type(place.operand, rule)) {
    fail(ErrorKind::bad_model, "{} must have rank {}{}, got shape {}", name, rule.min_rank,
         rule.max_rank == rule.min_rank ? "" : format_text(" to {}", rule.max_rank),
         place.operand.shape.value_or(Shape{}));
  }
  std::vector<OperandCode> accepted;
  for (std::uint32_t code = 0; code < code_count; ++code) {
    if ((codes >> code & 1) != 0) accepted.push_back(static_cast<OperandCode>(code));
  }
  fail(ErrorKind::bad_model, "{} is {}; it must be {}", name, place.operand.code,
       join(accepted, " or "));
}

}  // namespace

bool ListRule::accepts(std::size_t count) const {
  return std::ranges::binary_search(counts, count) || (repeated && count > operands.size());
}

const OperandRule& ListRule::at(std::size_t index, std::size_t count) const {
  if (!repeated || index <= *repeated || count <= operands.size()) return operands[index];
  const std::size_t extra = count - operands.size();
  return operands[index <= *repeated + extra ? *repeated : index - extra];
}

std::vector<Form> parse_forms(std::string_view text) {
  std::vector<Form> forms;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('|', start), text.size());
    parse_alternative(text.substr(start, end - start), forms);
    start = end + 1;
  }
  return forms;
}

const Form& match_form(const std::vector<Form>& forms, const Declarations& operands) {
  const std::size_t total = operands.input_count() + operands.output_count();
  std::optional<Place> nearest;
  std::size_t nearest_score = 0;
  std::uint32_t wanted = 0;
  for (const Form& form : forms) {
    if (!form.inputs.accepts(operands.input_count()) ||
        !form.outputs.accepts(operands.output_count())) {
      continue;
    }
    for (std::size_t position = 0;; ++position) {
      if (position == total) return form;
      const Place place(form, operands, position);
      const bool typed = has_type(place.operand, place.rule);
      if (typed && has_rank(place.operand, place.rule)) continue;
      const std::size_t score = 2 * position + (typed ? 1 : 0);
      if (!nearest || score > nearest_score) {
        nearest.emplace(place);
        nearest_score = score;
        wanted = 0;
      }
      if (score == nearest_score) wanted |= place.rule.codes;
      break;
    }
  }
  if (nearest) fail_at(*nearest, wanted);
  fail(ErrorKind::bad_model, "it takes {} inputs and {} outputs, got {} and {}",
       describe_counts(forms, &Form::inputs), describe_counts(forms, &Form::outputs),
       operands.input_count(), operands.output_count());
}

}  // namespace ranvier::nnapi
