// `ops::Recurrence`: gated recurrent units, and the layers that have no packed form of their own.

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels/recurrent.h"
#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/work_split.h"
#include "base/arithmetic.h"
#include "ops/recurrence.h"

namespace ranvier::cpu {
namespace {

using RecurrenceOp = ops::Recurrence;

// Of h with some rows of the recurrent weights.
struct RecurrentProduct {
  Gemm gemm;
  std::shared_ptr<std::byte> packed;

  RecurrentProduct(const Node& node, Lowering& lowering, std::int64_t first, std::int64_t columns)
      : gemm(make_gemm(lowering, lowering.graph.operand(node.inputs[RecurrenceOp::weights]),
                       columns)),
        packed(lowering.weights.allocate(gemm.packed_bytes())) {
    gemm.pack(lowering.graph.operand(node.inputs[RecurrenceOp::weights]).data,
              lowering.graph.operand(node.input(RecurrenceOp::bias)).data, first, packed.get());
  }

  static Gemm make_gemm(const Lowering& lowering, const Operand& weights, std::int64_t columns) {
    const TensorType& type = *weights.type;
    return {lowering.kernels,
            SumArithmetic(type, type, type, {}, lowering.options.rounding),
            {columns, weights.shape[1], weights.shape[1]}};
  }

  // With one range for each thread, a thread tends to meet the weights that its cache holds.
  [[nodiscard]] WorkSplit split(std::int64_t rows, int threads) const {
    return {std::ssize(gemm.panels()),
            std::min<std::int64_t>(task_count(gemm.cycles(rows), threads), threads),
            static_cast<std::int64_t>(gemm.panels().front().kernel->row_panels)};
  }
};

// One in a run.
struct SharedProduct {
  const RecurrentProduct* product;  // Or null.
  WorkSplit split;
  Team& team;

  // Every other turn goes `backward`, and so begins with the weights that are still in the cache.
  void operator()(const float* x, std::int64_t count, float* y, std::int64_t y_step,
                  bool backward) const {
    constexpr auto size = static_cast<std::int64_t>(sizeof(float));
    constexpr std::size_t surely_cached = 256 << 10;
    const Gemm& gemm = product->gemm;
    const GemmRows rows =
        gemm.plain_rows(reinterpret_cast<const std::byte*>(x), count, gemm.layout().depth * size);
    const GemmOutput output{reinterpret_cast<std::byte*>(y), y_step * size,
                            gemm.arithmetic().epilogue(0)};
    if (split.ranges() == 1 && gemm.packed_bytes() <= surely_cached)
      return gemm.multiply(rows, product->packed.get(), gemm.panels(), output);
    const std::size_t together = gemm.panels().front().kernel->row_panels;
    team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
      const auto own = gemm.panels()
                           .first(static_cast<std::size_t>(split.end(range)))
                           .subspan(static_cast<std::size_t>(split.begin(range)));
      const std::size_t parts = divide_up(own.size(), together);
      for (std::size_t part = 0; part < parts; ++part) {
        const std::size_t first = (backward ? parts - 1 - part : part) * together;
        gemm.multiply(rows, product->packed.get(),
                      own.subspan(first, std::min(together, own.size() - first)), output);
      }
    });
  }
};

// One turn of the whole batch at a time. The values of a gate are dense, so that one call of a
// kernel squashes all of them. Items that have ended are computed with, and then left as they were.
struct RecurrentWalk {
  const RecurrenceOp& op;
  const FloatCellKernel& kernel;
  ops::Sequence sequence;
  std::int64_t units;
  const float* sums;
  const std::int32_t* lengths;
  const float* peepholes;
  float* y;
  float* h;
  float* c;
  float* products;  // Laid out as the rows of one step of `sums`.
  std::array<float*, 3> values;
  std::int64_t turn = 0;

  void squash(std::size_t index, float* gate) const {
    const RecurrenceOp::Function function = op.functions[index];
    const std::span all(gate, static_cast<std::size_t>(sequence.batch * units));
    if (const std::optional<ops::CellFunction> usual = function.as_cell_function()) {
      kernel.activate(*usual, gate, nullptr, all.size(), gate);
    } else if (function.is_bounded_line()) {
      for (float& value : all)
        value = function.core.bounds.apply(function.inner * value + function.shift);
    } else {
      for (float& value : all) value = function(value);
    }
  }

  // `fed_back(product, element of the state, unit)` gives what is added to the gate's input.
  template <class FedBack>
  void open(std::int64_t gate, std::size_t function, float* to, const FedBack& fed_back) const {
    for (std::int64_t item = 0, at = 0; item < sequence.batch; ++item) {
      const float* const given = sums + row_of(item) * sequence.width + gate * units;
      const float* const made = products + item * sequence.width + gate * units;
      for (std::int64_t unit = 0; unit < units; ++unit, ++at)
        to[at] = given[unit] + fed_back(made[unit], at, unit);
    }
    if (const ops::Activation clip = op.clip; clip != ops::Activation::none()) {
      for (std::int64_t at = 0; at < sequence.batch * units; ++at) to[at] = clip.apply(to[at]);
    }
    squash(function, to);
  }

  void open(std::int64_t gate, std::size_t function, float* to) const {
    open(gate, function, to, [](float product, std::int64_t, std::int64_t) { return product; });
  }

  void open_with_peephole(std::int64_t gate, float* to) const {
    if (peepholes == nullptr) return open(gate, 0, to);
    open(gate, 0, to, [&](float product, std::int64_t at, std::int64_t unit) {
      return product + peepholes[gate * units + unit] * c[at];
    });
  }

  [[nodiscard]] std::int64_t row_of(std::int64_t item) const {
    return sequence.row(item, turn, sequence.length(lengths, item));
  }

  // Sets each element of `state` to `next(element)`, in the items that go on.
  template <class Next>
  void update(float* state, const Next& next) const {
    for (std::int64_t item = 0; item < sequence.batch; ++item) {
      if (turn >= sequence.length(lengths, item)) continue;
      for (std::int64_t at = item * units; at < (item + 1) * units; ++at) state[at] = next(at);
    }
  }

  void write_results() const {
    for (std::int64_t item = 0; item < sequence.batch; ++item) {
      float* const to = y + row_of(item) * units;
      if (turn < sequence.length(lengths, item)) {
        std::copy_n(h + item * units, units, to);
      } else {
        std::fill_n(to, units, 0.0F);
      }
    }
  }

  // `late` multiplies for the candidate, if that sees the reset state.
  void update_gru(const SharedProduct& late) const {
    float* const kept = values[0];
    float* const reset = values[1];
    float* const candidate = values[2];
    open(0, 0, kept);
    open(1, 0, reset);
    if (late.product != nullptr) {
      update(reset, [&](std::int64_t at) { return reset[at] * h[at]; });
      late(reset, sequence.batch, products + 2 * units, sequence.width, turn % 2 == 1);
      open(2, 1, candidate);
    } else {
      open(2, 1, candidate,
           [&](float product, std::int64_t at, std::int64_t) { return reset[at] * product; });
    }
    update(h, [&](std::int64_t at) { return kept[at] * h[at] + (1 - kept[at]) * candidate[at]; });
  }

  void update_lstm() const {
    float* const gate = values[0];
    float* const kept = values[1];
    float* const candidate = values[2];
    open_with_peephole(0, gate);
    if (op.cell == RecurrenceOp::Cell::lstm) {
      open_with_peephole(2, kept);
    } else {
      update(kept, [&](std::int64_t at) { return 1 - gate[at]; });
    }
    open(3, 1, candidate);
    update(c, [&](std::int64_t at) { return kept[at] * c[at] + gate[at] * candidate[at]; });
    open_with_peephole(1, gate);
    std::copy_n(c, sequence.batch * units, candidate);
    squash(2, candidate);
    update(h, [&](std::int64_t at) { return gate[at] * candidate[at]; });
  }

  void run(const SharedProduct& early, const SharedProduct& late) {
    sequence.check_lengths(lengths);
    for (; turn < sequence.steps; ++turn) {
      early(h, sequence.batch, products, sequence.width, turn % 2 == 1);
      if (op.is_lstm()) {
        update_lstm();
      } else if (op.cell == RecurrenceOp::Cell::plain) {
        open(0, 0, values[0]);
        update(h, [&](std::int64_t at) { return values[0][at]; });
      } else {
        update_gru(late);
      }
      write_results();
    }
  }
};

class GeneralRecurrenceOperator final : public CpuOperator {
 public:
  GeneralRecurrenceOperator(const Node& node, Lowering& lowering)
      : CpuOperator(node),
        op_(*node.op.as<RecurrenceOp>()),
        node_(node),
        kernel_(lowering.kernels.best<FloatCellKernel>()),
        units_(lowering.graph.operand(inputs[RecurrenceOp::weights]).shape[1]),
        early_(node, lowering, 0,
               (op_.cell == RecurrenceOp::Cell::gru ? 2 : op_.gates()) * units_) {
    if (op_.cell == RecurrenceOp::Cell::gru) late_.emplace(node, lowering, 2 * units_, units_);
  }

  [[nodiscard]] std::int64_t work_for_one_thread(const PlanBuilder& builder) const override {
    // Two threads do best with a direction each. More can share large weights out.
    const bool is_shared = early_.split(1, builder.options().threads).ranges() > 2;
    return is_shared ? 0 : builder.shapes().multiply_adds(node_);
  }

  void plan(PlanBuilder& builder) const override {
    using enum RecurrenceOp::Input;
    const auto sequence =
        ops::Sequence::of(op_.traversal, builder.shape(inputs[sums]), op_.gates() * units_);
    const auto room = [&](std::int64_t width) {
      return builder.scratch(
          round_up(static_cast<std::size_t>(sequence.batch * width), unit_grain) * sizeof(float));
    };
    std::array<Slot, peepholes + 1> in;
    for (std::size_t index = 0; index < in.size(); ++index)
      in[index] = builder.read(node_.input(index));
    const std::array out{builder.write(outputs[0]), builder.write(outputs[1]),
                         op_.is_lstm() ? builder.write(outputs[2]) : Slot{}};
    const std::array spare{room(sequence.width), room(units_), room(units_), room(units_)};
    const WorkSplit early = early_.split(sequence.batch, builder.options().threads);
    const WorkSplit late =
        late_ ? late_->split(sequence.batch, builder.options().threads) : WorkSplit();
    builder.add_step(
        {kernel_.info.name(), builder.shapes().multiply_adds(node_)},
        [=, this](const StepContext& context) {
          const auto floats = [&](Slot slot) { return context.at<float>(slot); };
          const auto started = [&](Slot given, Slot state) {
            const std::int64_t count = floats(state) == nullptr ? 0 : sequence.batch * units_;
            floats(given) == nullptr ? std::fill_n(floats(state), count, 0.0F)
                                     : std::copy_n(floats(given), count, floats(state));
            return floats(state);
          };
          RecurrentWalk{op_,
                        kernel_,
                        sequence,
                        units_,
                        floats(in[sums]),
                        context.at<std::int32_t>(in[lengths]),
                        floats(in[peepholes]),
                        floats(out[0]),
                        started(in[h], out[1]),
                        started(in[c], out[2]),
                        floats(spare[0]),
                        {floats(spare[1]), floats(spare[2]), floats(spare[3])}}
              .run({&early_, early, context.team}, {late_ ? &*late_ : nullptr, late, context.team});
        });
  }

 private:
  const RecurrenceOp& op_;
  const Node& node_;
  const FloatCellKernel& kernel_;
  std::int64_t units_;
  RecurrentProduct early_;
  std::optional<RecurrentProduct> late_;
};

}  // namespace

Lowered lower_recurrence(const Node& node, Lowering& lowering) {
  const Operand weights = lowering.graph.operand(node.input(RecurrenceOp::weights));
  const Operand bias = lowering.graph.operand(node.input(RecurrenceOp::bias));
  if (weights.data == nullptr || weights.shape.rank() != 2 || weights.shape.elements() == 0 ||
      weights.shape[0] != node.op.as<RecurrenceOp>()->gates() * weights.shape[1] ||
      (bias.present() && (bias.data == nullptr || bias.shape != Shape{weights.shape[0]}))) {
    return Unsupported{"the recurrent weights and bias are not constants of the cell's shapes"};
  }
  return std::make_unique<GeneralRecurrenceOperator>(node, lowering);
}

}  // namespace ranvier::cpu
