#include "backends/cpu/recurrence.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace ranvier::cpu {
namespace {

constexpr std::string_view empty_weights = "a tensor of weights is empty";

class LayerOperator final : public CpuOperator {
 public:
  LayerOperator(const Node& node, const Lowering& lowering, ops::Traversal traversal,
                std::initializer_list<std::size_t> item_inputs, MakeLayer make)
      : CpuOperator(node),
        recipe_{node, lowering.graph, lowering.kernels, lowering.options.rounding},
        traversal_(traversal),
        make_(make) {
    for (std::size_t index = 1; index < inputs.size(); ++index) {
      if (inputs[index] == no_value) continue;
      const std::optional<Shape>& declared = lowering.graph.values[inputs[index]].shape;
      if (std::ranges::count(item_inputs, index) == 0) {
        parameters_.push_back(index);
      } else if (declared && declared->rank() > 0) {
        recipe_.likely_batch = std::max(recipe_.likely_batch, (*declared)[0]);
      }
    }
  }

  void pack_constants(Lowering& lowering) {
    const auto is_constant = [&](std::size_t at) { return recipe_.graph.is_constant(inputs[at]); };
    if (!std::ranges::all_of(parameters_, is_constant)) return;
    const std::vector<Operand> operands = recipe_.graph.operands(recipe_.node);
    if (has_empty_parameter(operands)) return;
    layer_ = make_(recipe_for(lowering.graph.values[inputs[0]].shape.value_or(Shape{})), operands);
    packed_ = lowering.weights.allocate(layer_->packed_bytes());
    layer_->pack(operands, packed_.get());
    for (const std::size_t index : parameters_) inputs[index] = no_value;
  }

  [[nodiscard]] std::int64_t work_for_one_thread(const PlanBuilder& builder) const override {
    const bool suits = layer_ && layer_->suits_one_thread(builder.options().threads);
    return suits ? builder.shapes().multiply_adds(recipe_.node) : 0;
  }

  void plan(PlanBuilder& builder) const override {
    if (layer_) {
      layer_->plan(builder, recipe_.node, builder.fixed(packed_.get()));
      return;
    }
    std::vector<Operand> operands = builder.shapes().operands(recipe_.node);
    if (has_empty_parameter(operands)) {
      builder.add_reference_step(recipe_.node, empty_weights);
      return;
    }
    const std::shared_ptr<const PackedLayer> layer = make_(recipe_for(operands[0].shape), operands);
    const Slot packed = builder.scratch(layer->packed_bytes());
    std::vector<Slot> slots;
    slots.reserve(inputs.size());
    for (const ValueId id : inputs) slots.push_back(builder.read(id));
    builder.add_step({"pack_weights"}, [=](const StepContext& context) mutable {
      auto slot = slots.begin();
      for (Operand& operand : operands) operand.data = context.at(*slot++);
      layer->pack(operands, context.at(packed));
    });
    layer->plan(builder, recipe_.node, packed);
  }

 private:
  // `x` may have dynamic extents, or any rank.
  [[nodiscard]] LayerRecipe recipe_for(const Shape& x) const {
    LayerRecipe recipe = recipe_;
    if (x.rank() != 2 && x.rank() != 3) return recipe;
    const ops::Sequence sequence = ops::Sequence::of(traversal_, x, x.back());
    if (sequence.batch != Shape::dynamic) recipe.likely_batch = sequence.batch;
    const bool is_known = sequence.steps != Shape::dynamic && recipe.likely_batch != Shape::dynamic;
    recipe.likely_rows =
        is_known ? checked_multiply(sequence.steps, recipe.likely_batch) : Shape::dynamic;
    return recipe;
  }

  [[nodiscard]] bool has_empty_parameter(Operands operands) const {
    return std::ranges::any_of(
        parameters_, [&](std::size_t index) { return operands[index].shape.elements() == 0; });
  }

  LayerRecipe recipe_;
  ops::Traversal traversal_;
  MakeLayer make_;
  std::vector<std::size_t> parameters_;
  std::shared_ptr<const PackedLayer> layer_;
  std::shared_ptr<std::byte> packed_;
};

}  // namespace

std::size_t PackedLayer::reserve(std::size_t bytes) {
  return std::exchange(packed_bytes_, packed_bytes_ + round_up(bytes, buffer_alignment));
}

PackedLayer::Part PackedLayer::add_part(StackedProduct product) {
  const std::size_t offset = reserve(product.packed_bytes());
  return {std::move(product), offset};
}

Lowered lower_layer(const Node& node, Lowering& lowering, ops::Traversal traversal,
                    std::initializer_list<std::size_t> item_inputs, MakeLayer make) {
  auto op = std::make_unique<LayerOperator>(node, lowering, traversal, item_inputs, make);
  op->pack_constants(lowering);
  return op;
}

// A plan's step. The running h is kept in the output for the final one.
class Recurrence::Walk {
 public:
  Walk(std::shared_ptr<const Recurrence> layer, PlanBuilder& builder, Slot packed)
      : layer_(std::move(layer)), packed_(packed) {
    const Ports& ports = layer_->ports_;
    const auto write = [&](ValueId id) { return id == no_value ? Slot{} : builder.write(id); };
    x_ = builder.read(ports.x);
    first_h_ = builder.read(ports.h);
    first_c_ = builder.read(ports.c);
    lengths_ = builder.read(ports.lengths);
    y_ = write(ports.y);
    h_ = write(ports.final_h);
    final_c_ = write(ports.final_c);

    const Shape& x = builder.shape(ports.x);
    const Operand& h = builder.shapes()[ports.final_h];
    const std::size_t stride = layer_->recurrent_part.product.stride();
    sequence_ = ops::Sequence::of(layer_->traversal_, x, x.back());
    h_bytes_ = static_cast<std::size_t>(h.shape[1]) * size_of(h.dtype());
    zero_byte_ = h.type->zero_point();
    hidden_bytes_ = stride * size_of(h.dtype());
    hidden_ = builder.scratch(bytes_of_rows(sequence_.batch, hidden_bytes_));
    if (ports.final_c != no_value) {
      units_ = static_cast<std::size_t>(builder.shape(ports.final_c)[1]);
      has_int16_cell_ = builder.shapes()[ports.final_c].dtype() == DataType::int16;
      cell_bytes_ = stride * lane_bytes;
      cell_ = builder.scratch(bytes_of_rows(sequence_.batch, cell_bytes_));
    }
    input_ = layer_->input_part.product.plan(builder, sequence_.rows(), sequence_.width);
    recurrent_ = layer_->recurrent_part.product.plan(builder, sequence_.batch, h.shape[1]);
    if (const auto& part = layer_->projection_part) {
      projection_ = part->product.plan(builder, sequence_.batch, static_cast<std::int64_t>(stride));
    }
    // A cell takes about a cycle for every two bytes of its sums.
    const double cycles = static_cast<double>(sequence_.batch) *
                          static_cast<double>(layer_->recurrent_part.product.result_row_bytes()) /
                          2;
    items_ = WorkSplit(sequence_.batch, task_count(cycles, builder.options().threads));
  }

  void operator()(const StepContext& context) {
    sequence_.check_lengths(context.at<std::int32_t>(lengths_));
    load_state(context);
    for (std::int64_t turn = 0; turn < sequence_.steps; ++turn) {
      // The direction carries over to the next run, which is what helps a layer of one step.
      backward_ = !backward_;
      if (turn == 0 && !backward_) multiply(context, layer_->input_part, input_, x_);
      multiply(context, layer_->recurrent_part, recurrent_, h_);
      if (turn == 0 && backward_) multiply(context, layer_->input_part, input_, x_);
      update_items(context, turn);
      if (const auto& part = layer_->projection_part) {
        multiply(context, *part, projection_, hidden_);
      }
      store_results(context, turn);
    }
    store_cell(context);
  }

 private:
  void multiply(const StepContext& context, const Part& part, const StackedProduct::Plan& plan,
                Slot rows) const {
    part.product.run(context, plan, context.at(packed_) + part.offset, context.at(rows), backward_);
  }

  void load_state(const StepContext& context) const {
    const auto batch = static_cast<std::size_t>(sequence_.batch);
    if (const std::byte* h = context.at(first_h_)) {
      std::memcpy(context.at(h_), h, batch * h_bytes_);
    } else {
      std::memset(context.at(h_), zero_byte_, batch * h_bytes_);
    }
    if (units_ == 0) return;
    std::memset(context.at(cell_), 0, batch * cell_bytes_);
    for (std::size_t item = 0; context.at(first_c_) != nullptr && item < batch; ++item) {
      std::byte* const cell = context.at(cell_) + item * cell_bytes_;
      if (has_int16_cell_) {
        std::copy_n(context.at<std::int16_t>(first_c_) + item * units_, units_,
                    reinterpret_cast<std::int32_t*>(cell));
      } else {
        std::memcpy(cell, context.at<float>(first_c_) + item * units_, units_ * sizeof(float));
      }
    }
  }

  void store_cell(const StepContext& context) const {
    const auto batch = static_cast<std::size_t>(sequence_.batch);
    for (std::size_t item = 0; units_ > 0 && item < batch; ++item) {
      const std::byte* const cell = context.at(cell_) + item * cell_bytes_;
      if (has_int16_cell_) {
        std::copy_n(reinterpret_cast<const std::int32_t*>(cell), units_,
                    context.at<std::int16_t>(final_c_) + item * units_);
      } else {
        std::memcpy(context.at<float>(final_c_) + item * units_, cell, units_ * sizeof(float));
      }
    }
  }

  void update_items(const StepContext& context, std::int64_t turn) const {
    const std::size_t sum_bytes = layer_->recurrent_part.product.result_row_bytes();
    context.team.parallel_for(items_.ranges(), [&](std::int64_t range, int /*thread*/) {
      for (std::int64_t item = items_.begin(range); item < items_.end(range); ++item) {
        const std::int64_t length = sequence_.length(context.at<std::int32_t>(lengths_), item);
        if (turn >= length) continue;
        layer_->update({context.at(packed_),
                        context.at(input_.results) + sequence_.row(item, turn, length) * sum_bytes,
                        context.at(recurrent_.results) + item * sum_bytes,
                        context.at(cell_) + item * cell_bytes_},
                       context.at(hidden_) + item * hidden_bytes_);
      }
    });
  }

  void store_results(const StepContext& context, std::int64_t turn) const {
    std::byte* const y = context.at(y_);
    for (std::int64_t item = 0; item < sequence_.batch; ++item) {
      const std::int64_t length = sequence_.length(context.at<std::int32_t>(lengths_), item);
      const std::size_t y_offset = sequence_.row(item, turn, length) * h_bytes_;
      if (turn >= length) {
        std::memset(y + y_offset, zero_byte_, h_bytes_);
        continue;
      }
      const std::byte* h = context.at(hidden_) + item * hidden_bytes_;
      if (const std::optional<Part>& part = layer_->projection_part) {
        h = layer_->finish_projection(context.at(projection_.results) +
                                      item * part->product.result_row_bytes());
      }
      std::memcpy(context.at(h_) + item * h_bytes_, h, h_bytes_);
      if (y != nullptr) std::memcpy(y + y_offset, h, h_bytes_);
    }
  }

  std::shared_ptr<const Recurrence> layer_;
  Slot packed_, x_, first_h_, first_c_, lengths_, y_, h_, final_c_, cell_, hidden_;
  StackedProduct::Plan input_, recurrent_, projection_;
  ops::Sequence sequence_;
  WorkSplit items_;
  // Of one item.
  std::size_t h_bytes_ = 0;
  std::size_t hidden_bytes_ = 0;
  std::size_t cell_bytes_ = 0;
  std::size_t units_ = 0;  // 0 if there is no cell state.
  int zero_byte_ = 0;
  bool has_int16_cell_ = false;
  bool backward_ = true;
};

Recurrence::Recurrence(std::string_view kernel, ops::Traversal traversal, const Ports& ports,
                       StackedProduct input, StackedProduct recurrent)
    : input_part(add_part(std::move(input))),
      recurrent_part(add_part(std::move(recurrent))),
      kernels_(std::string(recurrent_part.product.kernel_name()).append("+").append(kernel)),
      traversal_(traversal),
      ports_(ports) {}

void Recurrence::plan(PlanBuilder& builder, const Node& node, Slot packed) const {
  builder.add_step({kernels_, builder.shapes().multiply_adds(node), packed_bytes()},
                   Walk({shared_from_this(), this}, builder, packed));
}

// With more weights, two threads gain from keeping half each in their caches, and more threads have
// enough to share.
bool Recurrence::suits_one_thread(int threads) const {
  return recurrent_part.product.packed_bytes() <= std::size_t{threads == 2 ? 512U : 256U} << 10;
}

}  // namespace ranvier::cpu
