#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "graph/control_flow.h"
#include "import/nnapi/lower_model.h"
#include "import/nnapi/lowering.h"

namespace ranvier::nnapi {
namespace {

constexpr std::size_t if_arguments = 3;  // Where the arguments start in the list of inputs.
constexpr std::size_t while_arguments = 2;

const Description& referenced(const Declarations& operands, std::size_t index) {
  const Declaration& operand = operands.input(index);
  require(operand.lifetime == Lifetime::model, "input {} must have been set to a model", index);
  return *operand.model;
}

void expect_alike(const std::string& role, const Declaration& inner, const Declaration& outer) {
  require(inner.has_type_of(outer), "{} must be {} {}, got {} {}", role, outer.code, outer.type(),
          inner.code, inner.type());
  require(combine_shapes(inner.shape, outer.shape).has_value(), "{} must have shape {}, got {}",
          role, outer.shape.value_or(Shape{}), inner.shape.value_or(Shape{}));
}

void expect_condition(const Declaration& condition) {
  require(condition.code == OperandCode::tensor_bool8 && condition.shape == Shape{1},
          "a condition must be a TENSOR_BOOL8 of shape [1]");
}

void expect_arguments(std::string_view role, const Description& inner, const Declarations& operands,
                      std::size_t first) {
  const std::size_t count = operands.input_count() - first;
  require(inner.inputs.size() == count, "{} must have {} inputs, got {}", role, count,
          inner.inputs.size());
  for (std::size_t index = 0; index < count; ++index) {
    expect_alike(format_text("input {} of {}", index, role), inner.operands[inner.inputs[index]],
                 operands.input(first + index));
  }
}

void check_if(const Declarations& operands) {
  expect_condition(operands.input(0));
  for (const std::size_t branch : {1, 2}) {
    const std::string_view role = branch == 1 ? "the then branch" : "the else branch";
    const Description& inner = referenced(operands, branch);
    expect_arguments(role, inner, operands, if_arguments);
    require(inner.outputs.size() == operands.output_count(), "{} must have {} outputs, got {}",
            role, operands.output_count(), inner.outputs.size());
    for (std::size_t index = 0; index < inner.outputs.size(); ++index) {
      expect_alike(format_text("output {} of {}", index, role),
                   inner.operands[inner.outputs[index]], operands.output(index));
    }
  }
}

void check_while(const Declarations& operands) {
  const Description& condition = referenced(operands, 0);
  expect_arguments("the condition", condition, operands, while_arguments);
  require(condition.outputs.size() == 1, "the condition must have 1 output, got {}",
          condition.outputs.size());
  expect_condition(condition.operands[condition.outputs[0]]);

  const Description& body = referenced(operands, 1);
  expect_arguments("the body", body, operands, while_arguments);
  require(
      body.outputs.size() >= operands.output_count() && body.outputs.size() <= body.inputs.size(),
      "the body must have {} to {} outputs, got {}", operands.output_count(), body.inputs.size(),
      body.outputs.size());
  for (std::size_t index = 0; index < body.outputs.size(); ++index) {
    const std::string role = format_text("output {} of the body", index);
    const Declaration& result = body.operands[body.outputs[index]];
    expect_alike(role, result, body.operands[body.inputs[index]]);
    if (index < operands.output_count()) expect_alike(role, result, operands.output(index));
  }
}

// An argument without a value has none inside the referenced models either.
struct Arguments {
  Arguments(const Lowering& op, std::size_t first) {
    for (std::size_t index = first; index < op.input_count(); ++index) {
      omitted.push_back(!op.has(index));
      if (op.has(index)) values.push_back(op.tensor(index));
    }
  }

  [[nodiscard]] std::shared_ptr<const Graph> lower(const Lowering& op, std::size_t index) const {
    return std::make_shared<const Graph>(lower_model(op.declared().input(index).model, omitted));
  }

  std::vector<bool> omitted;
  std::vector<ValueId> values;
};

void lower_if(Lowering& op) {
  Arguments arguments(op, if_arguments);
  arguments.values.insert(arguments.values.begin(), op.tensor(0));
  op.emit(ops::If{{}, arguments.lower(op, 1), arguments.lower(op, 2)}, arguments.values);
}

void lower_while(Lowering& op) {
  const Arguments arguments(op, while_arguments);
  for (std::size_t index = 0; index < referenced(op.declared(), 1).outputs.size(); ++index) {
    require(!arguments.omitted[index], "input {} is carried by the loop, but has no value",
            while_arguments + index);
  }
  op.emit(ops::While{{}, arguments.lower(op, 0), arguments.lower(op, 1)}, arguments.values);
}

constexpr auto control_flow_table = std::to_array<OperationRow>({
    {"IF", "B8 MODEL MODEL {VALUE?+} -> VALUE+", lower_if, check_if},
    {"WHILE", "MODEL MODEL VALUE?+ -> VALUE+", lower_while, check_while},
});

}  // namespace

OperationRows control_flow_rows() { return control_flow_table; }

}  // namespace ranvier::nnapi
