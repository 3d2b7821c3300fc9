// Wrong operand counts and types, for every operation. The valid lists come from Android's
// cases. Each is changed in one place, and must then be refused unless it is another valid one.

#include <algorithm>
#include <set>

#include "nnapi/cases.h"
#include "nnapi/small_models.h"
#include "support/shared_data.h"

namespace ranvier::test {
namespace {

using Types = std::vector<std::int32_t>;

// An operation with the types of its inputs and of its outputs.
using Signature = std::tuple<std::int32_t, Types, Types>;

// One operation with its operands, the inputs and then the outputs.
struct Sample {
  std::int32_t code;
  std::vector<Operand> operands;
  std::size_t input_count;

  [[nodiscard]] Signature signature() const {
    Types types;
    for (const Operand& operand : operands) types.push_back(operand.type);
    const auto outputs = types.begin() + static_cast<std::ptrdiff_t>(input_count);
    return {code, {types.begin(), outputs}, {outputs, types.end()}};
  }

  [[nodiscard]] bool is_accepted() const {
    Model model;
    NN_OK(Model_create(model.out()));
    Indices ids;
    for (const Operand& operand : operands) {
      const ANeuralNetworksOperandType type = operand.declaration();
      NN_OK(Model_addOperand(model, &type));
      ids.push_back(ids.size());
    }
    const int result = ANeuralNetworksModel_addOperation(
        model, code, input_count, ids.data(), ids.size() - input_count, ids.data() + input_count);
    if (result != ANEURALNETWORKS_BAD_DATA) throw_unless_ok("addOperation", result);
    return result == ANEURALNETWORKS_NO_ERROR;
  }
};

bool is_tensor(std::int32_t type) {
  return type > ANEURALNETWORKS_UINT32 && type != ANEURALNETWORKS_BOOL &&
         type != ANEURALNETWORKS_FLOAT16 && type != ANEURALNETWORKS_MODEL;
}

// The cases do not have every valid list. These two say what else the definitions allow.

bool may_have_type(const Sample& sample, std::size_t index) {
  const std::int32_t type = sample.operands[index].type;
  const std::int32_t first = sample.operands[0].type;
  // With one count, a convolution has either explicit padding or a layout and dilations.
  const bool is_ambiguous =
      (sample.code == ANEURALNETWORKS_CONV_2D && sample.input_count == 10) ||
      (sample.code == ANEURALNETWORKS_DEPTHWISE_CONV_2D && sample.input_count == 11);
  if (is_ambiguous && index == sample.input_count - 3) {
    return type == ANEURALNETWORKS_BOOL || type == ANEURALNETWORKS_INT32;
  }
  switch (sample.code) {
    case ANEURALNETWORKS_CONV_2D:
    case ANEURALNETWORKS_DEPTHWISE_CONV_2D:
    case ANEURALNETWORKS_TRANSPOSE_CONV_2D:
      return index == 1 &&
             (type == first || (type == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL &&
                                sample.operands[2].type == ANEURALNETWORKS_TENSOR_INT32));
    case ANEURALNETWORKS_LSH_PROJECTION:
      return index == 1 &&
             (type == ANEURALNETWORKS_TENSOR_FLOAT32 || type == ANEURALNETWORKS_TENSOR_FLOAT16 ||
              type == ANEURALNETWORKS_TENSOR_INT32 || type == ANEURALNETWORKS_TENSOR_QUANT8_ASYMM);
    case ANEURALNETWORKS_RANK:
      return index == 0 && is_tensor(type);
    default:
      return false;
  }
}

bool may_have_counts(const Sample& sample) {
  static const std::map<std::int32_t, std::set<std::size_t>> input_counts{
      {ANEURALNETWORKS_CONV_2D, {7, 8, 10, 11, 13}},
      {ANEURALNETWORKS_DEPTHWISE_CONV_2D, {8, 9, 11, 12, 14}},
      {ANEURALNETWORKS_AVERAGE_POOL_2D, {7, 8, 10, 11}},
      {ANEURALNETWORKS_MAX_POOL_2D, {7, 8, 10, 11}},
      {ANEURALNETWORKS_L2_POOL_2D, {7, 8, 10, 11}},
      {ANEURALNETWORKS_SPACE_TO_DEPTH, {2, 3}},
      {ANEURALNETWORKS_DEPTH_TO_SPACE, {2, 3}},
      {ANEURALNETWORKS_SPACE_TO_BATCH_ND, {3, 4}},
      {ANEURALNETWORKS_BATCH_TO_SPACE_ND, {2, 3}},
      {ANEURALNETWORKS_RESIZE_BILINEAR, {3, 4, 5, 6}},
      {ANEURALNETWORKS_RESIZE_NEAREST_NEIGHBOR, {4, 5, 6}}};
  const std::size_t inputs = sample.input_count;
  const std::size_t outputs = sample.operands.size() - inputs;
  switch (sample.code) {
    case ANEURALNETWORKS_PACK:
      return inputs >= 2 && outputs == 1;
    case ANEURALNETWORKS_SPLIT:
      return inputs == 3 && outputs >= 1;
    case ANEURALNETWORKS_BIDIRECTIONAL_SEQUENCE_LSTM:
      return inputs == 61 && std::set<std::size_t>{1, 2, 5, 6}.contains(outputs);
    default:
      return input_counts.contains(sample.code) && input_counts.at(sample.code).contains(inputs) &&
             outputs == 1;
  }
}

Operand retyped(const Operand& operand, std::int32_t type) {
  const bool has_scale = type == ANEURALNETWORKS_TENSOR_QUANT8_ASYMM ||
                         type == ANEURALNETWORKS_TENSOR_QUANT16_SYMM ||
                         (type >= ANEURALNETWORKS_TENSOR_QUANT16_ASYMM && is_tensor(type));
  return {.type = type,
          .dims = is_tensor(type) ? operand.dims : Dims{},
          .scale = has_scale ? 1.0F : 0.0F};
}

class Operands : public testing::Test {
 protected:
  void SetUp() override {
    RANVIER_NEEDS_SHARED_DATA();
    static const std::map<Signature, Sample> all = collect();
    samples = &all;
  }

  // Fails the test if the sample is accepted although no case has its signature.
  void expect_refused_unless_valid(const Sample& sample) const {
    if (samples->contains(sample.signature()) || !sample.is_accepted()) return;
    ADD_FAILURE() << abi().operation_names.at(sample.code) << " accepts "
                  << testing::PrintToString(sample.signature());
  }

  const std::map<Signature, Sample>* samples = nullptr;

 private:
  static std::map<Signature, Sample> collect() {
    std::map<Signature, Sample> found;
    std::size_t cases = 0;
    std::set<std::int32_t> codes;
    for (const auto& file : case_files()) {
      for (const Case& test : read_cases(file)) {
        ++cases;
        for (const Operation& op : test.main.operations) {
          codes.insert(op.code);
          if (test.expect_failure || op.code == ANEURALNETWORKS_IF ||
              op.code == ANEURALNETWORKS_WHILE)
            continue;
          Sample sample{op.code, {}, op.inputs.size()};
          for (const Indices& list : {op.inputs, op.outputs}) {
            for (const std::uint32_t id : list)
              sample.operands.emplace_back(test.main.operands[id]).data = {};
          }
          found.try_emplace(sample.signature(), sample);
        }
      }
    }
    EXPECT_EQ(cases, 8165);
    EXPECT_EQ(codes.size(), abi().operation_names.size());
    return found;
  }
};

TEST_F(Operands, WrongTypesAreRefused) {
  for (const auto& [signature, valid] : *samples) {
    ASSERT_TRUE(valid.is_accepted()) << testing::PrintToString(signature);
    for (std::size_t index = 0; index < valid.operands.size(); ++index) {
      for (std::int32_t type = 0; type <= ANEURALNETWORKS_MODEL; ++type) {
        Sample sample = valid;
        sample.operands[index] = retyped(valid.operands[index], type);
        if (!may_have_type(sample, index)) expect_refused_unless_valid(sample);
      }
    }
  }
}

TEST_F(Operands, WrongCountsAreRefused) {
  for (const auto& [signature, valid] : *samples) {
    for (const bool of_inputs : {true, false}) {
      const auto end =
          static_cast<std::ptrdiff_t>(of_inputs ? valid.input_count : valid.operands.size());
      Sample fewer = valid;
      fewer.operands.erase(fewer.operands.begin() + end - 1);
      fewer.input_count -= of_inputs ? 1 : 0;
      if (!may_have_counts(fewer)) expect_refused_unless_valid(fewer);
      Sample more = valid;
      more.operands.insert(more.operands.begin() + end, valid.operands[end - 1]);
      more.input_count += of_inputs ? 1 : 0;
      if (!may_have_counts(more)) expect_refused_unless_valid(more);
    }
  }
}

}  // namespace
}  // namespace ranvier::test
