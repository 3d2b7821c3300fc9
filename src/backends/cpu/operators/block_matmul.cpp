#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/block_gemm.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "base/mapped_file.h"
#include "ops/block_weights.h"

namespace ranvier::cpu {
namespace {

class BlockMatMulOperator final : public CpuOperator {
 public:
  BlockMatMulOperator(const Node& node, Lowering& lowering, const BlockGemmKernel& kernel)
      : CpuOperator(node),
        node_(node),
        op_(*node.op.as<ops::BlockMatMul>()),
        kernel_(kernel),
        columns_(static_cast<std::size_t>(op_.columns)) {
    const std::vector<Operand> operands = lowering.graph.operands(node);
    op_.check_weights(operands);
    layout_ = {static_cast<std::size_t>(divide_up(op_.depth, op_.block)),
               static_cast<std::size_t>(op_.block),
               optional_operand(operands, ops::BlockMatMul::zero_points).present()};
    steps_ = layout_.block * static_cast<std::size_t>(op_.bits) / 32;
    panel_bytes_ = (1 + layout_.blocks * (layout_.parameter_rows() + steps_)) * row_bytes();
    const auto pack_all = [this, operands, &node, &graph = lowering.graph](std::byte* to,
                                                                           Staging&) {
      for (std::size_t panel = 0; panel < panels(); ++panel)
        pack(operands, panel, to + panel * panel_bytes_);
      for (const std::size_t index : {ops::BlockMatMul::codes, ops::BlockMatMul::scales})
        release_mapped_pages(graph.values[node.inputs[index]].data, operands[index].bytes());
    };
    packed_ = lowering.weights.fill(panels() * panel_bytes_, pack_all);
    inputs.resize(1);
  }

  void plan(PlanBuilder& builder) const override {
    const std::int64_t rows = builder.shape(inputs[0]).elements() / op_.depth;
    const std::size_t depth = layout_.blocks * layout_.block;
    Slot x = builder.read(inputs[0]);
    Slot codes;
    if (op_.depth % op_.block != 0) x = plan_padding(builder, x, rows);
    if (!kernel_.takes_floats) std::tie(x, codes) = plan_rounding(builder, x, rows);

    // The choice of loop is by all the rows, since the two sum in different orders.
    const auto loop = rows <= 2 ? kernel_.run_thin : kernel_.run;
    const double cycles = product_cycles(static_cast<double>(columns_ * depth) / 64, rows);
    const std::int64_t tasks = task_count(cycles, builder.options().threads);
    const WorkSplit chunks(static_cast<std::int64_t>(panels()), tasks);
    // A band's rows should stay in the second cache, and be enough to pay for widening the codes.
    const auto band_rows =
        static_cast<std::int64_t>(std::max<std::size_t>((256 << 10) / depth / 4, 96));
    const WorkSplit bands(rows, std::max(rows / band_rows, tasks / chunks.ranges()), 6);
    const Slot y = builder.write(outputs[0]);
    builder.add_step(
        {kernel_.info.name(), builder.shapes().multiply_adds(node_), panels() * panel_bytes_},
        [=, this](const StepContext& context) {
          const auto run_task = [&](std::int64_t index, int /*thread*/) {
            const std::int64_t band = index % bands.ranges();
            const std::int64_t chunk = index / bands.ranges();
            const auto first = static_cast<std::size_t>(bands.begin(band));
            BlockTask task{.layout = layout_,
                           .x = context.at(x) + first * depth * kernel_.operand_bytes,
                           .rows = static_cast<std::size_t>(bands.end(band)) - first,
                           .y_step = columns_};
            if (!kernel_.takes_floats)
              task.codes = context.at<BlockCode>(codes) + first * layout_.blocks;
            for (std::int64_t at = chunks.begin(chunk); at < chunks.end(chunk); ++at) {
              const auto panel = static_cast<std::size_t>(at);
              task.packed = packed_.get() + panel * panel_bytes_;
              task.columns = std::min(kernel_.columns, columns_ - panel * kernel_.columns);
              task.y = context.at<float>(y) + first * columns_ + panel * kernel_.columns;
              loop(task);
            }
          };
          context.team.parallel_for(bands.ranges() * chunks.ranges(), run_task);
        });
  }

 private:
  [[nodiscard]] std::size_t panels() const { return divide_up(columns_, kernel_.columns); }
  [[nodiscard]] std::size_t row_bytes() const { return kernel_.columns * lane_bytes; }

  void pack(Operands operands, std::size_t panel, std::byte* to) const {
    const std::size_t first = panel * kernel_.columns;
    const std::size_t columns = std::min(kernel_.columns, columns_ - first);
    const auto write_row = [&](const auto& value_of_column) {
      auto* const row = reinterpret_cast<float*>(std::exchange(to, to + row_bytes()));
      for (std::size_t index = 0; index < kernel_.columns; ++index)
        row[index] = index < columns ? value_of_column(first + index) : 0;
    };
    const auto* const bias = optional_operand(operands, ops::BlockMatMul::bias).as<float>();
    write_row([&](std::size_t column) { return bias == nullptr ? 0 : bias[column]; });
    for (std::size_t block = 0; block < layout_.blocks; ++block) {
      write_row([&](std::size_t column) {
        return operands[ops::BlockMatMul::scales].as<float>()[column * layout_.blocks + block];
      });
      if (layout_.has_zeros) {
        write_row([&](std::size_t column) {
          return op_.weights().zero_point(
              operands[ops::BlockMatMul::zero_points],
              static_cast<std::int64_t>(column * layout_.blocks + block));
        });
      }
      kernel_.pack(operands[ops::BlockMatMul::codes].as<std::uint8_t>() +
                       (first * layout_.blocks + block) * steps_ * lane_bytes,
                   layout_.blocks * steps_ * lane_bytes, columns, steps_, to);
      to += steps_ * row_bytes();
    }
  }

  // The kernels take whole blocks.
  Slot plan_padding(PlanBuilder& builder, Slot x, std::int64_t rows) const {
    const auto given = static_cast<std::size_t>(op_.depth);
    const std::size_t depth = layout_.blocks * layout_.block;
    const Slot padded =
        builder.scratch(byte_size(DataType::float32, {rows, static_cast<std::int64_t>(depth)}));
    add_split_step(builder, "pad_blocks", rows, static_cast<double>(depth) / 8, 1,
                   [=](const StepContext& context, std::size_t first, std::size_t count) {
                     for (std::size_t row = first; row < first + count; ++row) {
                       float* const to = context.at<float>(padded) + row * depth;
                       std::fill(std::copy_n(context.at<float>(x) + row * given, given, to),
                                 to + depth, 0.0F);
                     }
                   });
    return padded;
  }

  std::pair<Slot, Slot> plan_rounding(PlanBuilder& builder, Slot x, std::int64_t rows) const {
    const std::size_t depth = layout_.blocks * layout_.block;
    const std::size_t blocks = static_cast<std::size_t>(rows) * layout_.blocks;
    const Slot operands = builder.scratch(blocks * layout_.block * kernel_.operand_bytes);
    const Slot codes = builder.scratch(blocks * sizeof(BlockCode));
    add_split_step(builder, "quantize_blocks", rows, static_cast<double>(depth), 1,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     kernel_.quantize({count * layout_.blocks, layout_.block},
                                      context.at<float>(x) + first * depth,
                                      context.at(operands) + first * depth * kernel_.operand_bytes,
                                      context.at<BlockCode>(codes) + first * layout_.blocks);
                   });
    return {operands, codes};
  }

  const Node& node_;
  const ops::BlockMatMul& op_;
  const BlockGemmKernel& kernel_;
  std::size_t columns_;
  BlockLayout layout_;
  std::size_t steps_ = 0;  // Rows of codes in a block.
  std::size_t panel_bytes_ = 0;
  std::shared_ptr<std::byte> packed_;
};

}  // namespace

Lowered lower_block_matmul(const Node& node, Lowering& lowering) {
  const ops::BlockMatMul& op = *node.op.as<ops::BlockMatMul>();
  for (const ValueId id : std::span(node.inputs).subspan(1)) {
    if (id != no_value && !lowering.graph.is_constant(id))
      return Unsupported{"the kernels need weights and a bias that are constant"};
  }
  const auto* kernel = lowering.kernels.find<BlockGemmKernel>([&](const BlockGemmKernel& row) {
    return row.bits == op.bits && row.takes_floats != op.rounds_input;
  });
  if (kernel == nullptr) return Unsupported{"the kernels take codes of 4 and 8 bits"};
  return std::make_unique<BlockMatMulOperator>(node, lowering, *kernel);
}

}  // namespace ranvier::cpu
