#include "backends/cpu/operators/byte_chain.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "backends/cpu/kernels/unary.h"
#include "backends/cpu/line_chain.h"
#include "backends/cpu/operators/split_step.h"
#include "ops/binary.h"
#include "ops/byte_map.h"
#include "ops/convert.h"
#include "ops/scalar_math.h"

namespace ranvier::cpu {
namespace {

using ops::ByteTable;

bool is_single_constant(const Graph& graph, ValueId id) {
  return graph.is_constant(id) && graph.operand(id).shape.elements() == 1;
}

std::int32_t stored_value(std::uint8_t bits, const TensorType& type) {
  return type.dtype == DataType::int8 ? static_cast<std::int8_t>(bits) : bits;
}

// What the nodes so far make of each byte of the source.
class ByteChain {
 public:
  ByteChain(const Graph& graph, Rounding rounding, ValueId source)
      : graph_(graph), rounding_(rounding), source_(source), last_(source), table_(identity()) {}

  [[nodiscard]] const ByteTable& table() const { return table_; }

  // False, with no change, if the node's output is not a function of the source's byte.
  bool extend(const Node& node) {
    const std::optional<ByteTable> next = through(node);
    if (!next) return false;
    table_ = *next;
    last_ = node.outputs[0];
    return true;
  }

 private:
  static ByteTable identity() {
    ByteTable table{};
    std::iota(table.begin(), table.end(), 0);
    return table;
  }

  [[nodiscard]] std::optional<ByteTable> bytes_of(ValueId id) const {
    if (size_of(graph_.type(id).dtype) != 1) return std::nullopt;
    if (id == last_) return table_;
    if (id == source_) return identity();
    if (!is_single_constant(graph_, id)) return std::nullopt;
    ByteTable constant{};
    constant.fill(*graph_.operand(id).as<std::uint8_t>());
    return constant;
  }

  [[nodiscard]] std::optional<ByteTable> through_map(const Node& node) const {
    const Operand entries = graph_.operand(node.inputs[1]);
    std::optional<ByteTable> table = bytes_of(node.inputs[0]);
    if (!table || !graph_.is_constant(node.inputs[1]) || entries.shape != Shape{256}) return {};
    for (std::uint8_t& bits : *table) bits = entries.as<std::uint8_t>()[bits];
    return table;
  }

  [[nodiscard]] std::optional<ByteTable> through(const Node& node) const {
    if (node.op.as<ops::ByteMap>() != nullptr) return through_map(node);
    const auto* unary = node.op.as<ops::Unary>();
    const auto* binary = node.op.as<ops::Binary>();
    if (unary == nullptr && binary == nullptr && node.op.as<ops::Convert>() == nullptr) return {};
    const TensorType& x = graph_.type(node.inputs[0]);
    const TensorType& y = graph_.type(node.outputs[0]);
    std::optional<ByteTable> table = bytes_of(node.inputs[0]);
    if (!table || size_of(y.dtype) != 1) return std::nullopt;
    if (unary != nullptr) {
      const ByteTable step = unary->table(x, y, rounding_);
      for (std::uint8_t& bits : *table) bits = step[bits];
    } else if (binary == nullptr) {
      const ops::Requantizer requantizer(x, y, rounding_);
      for (std::uint8_t& bits : *table) bits = requantizer(stored_value(bits, x));
    } else {
      const std::optional<ByteTable> second = bytes_of(node.inputs[1]);
      if (!second || !y.is_quantized_8bit()) return std::nullopt;
      const ops::QuantizedBinary combine(*binary, x, graph_.type(node.inputs[1]), y, rounding_);
      std::ranges::transform(*table, *second, table->begin(), [&](std::uint8_t a, std::uint8_t b) {
        return combine(stored_value(a, x), stored_value(b, x));
      });
    }
    return table;
  }

  const Graph& graph_;
  Rounding rounding_;
  ValueId source_;
  ValueId last_;
  ByteTable table_;
};

class ByteChainOperator final : public CpuOperator, public InPlaceOperator {
 public:
  ByteChainOperator(const Node& node, ValueId source, ByteChain chain, Lowering& lowering)
      : CpuOperator(node),
        clamp_kernel_(lowering.kernels.best<ByteClampKernel>()),
        table_kernel_(lowering.kernels.best<ByteTableKernel>()) {
    inputs = {source};
    for (const Node* next = lowering.fusable_reader(outputs[0]);
         next != nullptr && chain.extend(*next); next = lowering.fusable_reader(outputs[0])) {
      lowering.absorb(*next, *this);
    }
    const std::int32_t x_offset = unsigned_offset(lowering.graph.type(source));
    const std::int32_t y_offset = unsigned_offset(lowering.graph.type(outputs[0]));
    for (std::size_t byte = 0; byte < 256; ++byte) {
      unsigned_table_[byte] = chain.table()[byte ^ x_offset] ^ y_offset;
    }
    const std::uint8_t low = unsigned_table_.front();
    const std::uint8_t high = unsigned_table_.back();
    for (std::size_t byte = 0; byte < 256 && only_clamps_; ++byte) {
      only_clamps_ =
          low <= high && unsigned_table_[byte] == std::clamp<std::size_t>(byte, low, high);
    }
  }

  [[nodiscard]] bool takes_either_sign() const override { return true; }

  void plan(PlanBuilder& builder) const override {
    const ByteClamp bounds = stored_bounds();
    if (!only_clamps_) {
      plan_map(builder, table_kernel_, stored_table(), 0.3);
    } else if (changes_nothing()) {
      builder.view(outputs[0], inputs[0]);
    } else {
      plan_map(builder, clamp_kernel_, bounds, 0.05);
    }
  }

  [[nodiscard]] std::optional<InPlaceStage> in_place_stage(PlanBuilder& /*builder*/,
                                                           ValueId /*image*/) const override {
    if (changes_nothing()) return InPlaceStage{};
    return only_clamps_ ? map_in_place(clamp_kernel_, stored_bounds())
                        : map_in_place(table_kernel_, stored_table());
  }

 private:
  [[nodiscard]] ByteClamp stored_bounds() const {
    return {sign_flip(inputs[0]), unsigned_table_.front(), unsigned_table_.back(),
            sign_flip(outputs[0])};
  }

  [[nodiscard]] bool changes_nothing() const {
    const ByteClamp bounds = stored_bounds();
    return only_clamps_ && bounds.low == 0 && bounds.high == 255 && bounds.x_flip == bounds.y_flip;
  }

  [[nodiscard]] ByteTable stored_table() const {
    const ByteClamp flips = stored_bounds();
    ByteTable table{};
    for (std::size_t byte = 0; byte < 256; ++byte) {
      table[byte ^ flips.x_flip] = unsigned_table_[byte] ^ flips.y_flip;
    }
    return table;
  }

  template <class Kernel, class Map>
  static InPlaceStage map_in_place(const Kernel& kernel, const Map& map) {
    return {kernel.info.name(),
            [map, &kernel](const StepContext&, std::byte* data, std::size_t, std::size_t count) {
              auto* const bytes = reinterpret_cast<std::uint8_t*>(data);
              kernel.run(map, bytes, bytes, count);
            }};
  }

  template <class Kernel, class Map>
  void plan_map(PlanBuilder& builder, const Kernel& kernel, const Map& map, double cycles) const {
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write_in_place(outputs[0], inputs);
    add_split_step(builder, kernel.info.name(), builder.shape(outputs[0]).elements(), cycles,
                   buffer_alignment,
                   [=, &kernel](const StepContext& context, std::size_t first, std::size_t count) {
                     kernel.run(map, context.at<std::uint8_t>(x) + first,
                                context.at<std::uint8_t>(y) + first, count);
                   });
  }

  const ByteClampKernel& clamp_kernel_;
  const ByteTableKernel& table_kernel_;
  ByteTable unsigned_table_{};
  bool only_clamps_ = true;
};

}  // namespace

std::unique_ptr<CpuOperator> lower_byte_chain(const Node& node, Lowering& lowering) {
  const ValueId source =
      is_single_constant(lowering.graph, node.inputs[0]) ? node.inputs.back() : node.inputs[0];
  ByteChain chain(lowering.graph, lowering.options.rounding, source);
  if (!chain.extend(node)) return nullptr;
  return std::make_unique<ByteChainOperator>(node, source, chain, lowering);
}

}  // namespace ranvier::cpu
