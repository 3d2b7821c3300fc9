#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "backends/cpu/gemm.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/operators/matrices.h"
#include "backends/cpu/sum_arithmetic.h"
#include "base/mapped_file.h"
#include "ops/matmul.h"

namespace ranvier::cpu {

/// The base of an operator `Op` with inputs x, weights and an optional bias. They are packed at the
/// earliest stage that has them: when compiling, when planning, or else on each run. `Scheme` says
/// how:
///
///     std::size_t packed_bytes() const;
///     void pack(const void* weights, const void* bias, std::byte* packed) const;
///
/// Float weights need not be aligned.
template <class Op, class Scheme>
class WeightedOperator : public CpuOperator {
 public:
  [[nodiscard]] bool takes_either_sign() const override { return inputs.size() == 1; }

 protected:
  /// A step must keep it, since it may own the scheme and the memory.
  struct Packed {
    std::shared_ptr<const Scheme> scheme;
    SharedBytes owner;
    Slot slot;
  };

  WeightedOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node),
        node_(node),
        op_(*node.op.as<Op>()),
        kernels_(lowering.kernels),
        arithmetic_(
            lowering.graph.type(node.inputs[0]), lowering.graph.type(node.inputs[1]),
            lowering.graph.type(node.outputs[0]), op_.activation, lowering.options.rounding,
            std::is_same_v<Op, ops::MatMul> ? ops::Layer::matrix_product : ops::Layer::convolution),
        has_constant_weights_(
            lowering.graph.is_constant(node.input(1)) &&
            (node.input(2) == no_value || lowering.graph.is_constant(node.input(2)))),
        allows_bf16_(lowering.options.bf16 && has_constant_weights_) {}

  [[nodiscard]] const Node& node() const { return node_; }
  [[nodiscard]] const Op& op() const { return op_; }
  [[nodiscard]] const KernelCatalog& kernels() const { return kernels_; }
  [[nodiscard]] const SumArithmetic& arithmetic() const { return arithmetic_; }
  /// A plain matrix product, which may use bfloat16. With `lowering`, it suits the likely rows.
  [[nodiscard]] Gemm plain_product(const WeightLayout& layout, Lowering* lowering) const {
    const auto likely_rows = [&] {
      return lowering->likely_rows(node_.outputs[0], layout.columns);
    };
    if (lowering != nullptr && !(allows_bf16_ && has_bf16_instructions())) {
      // A loop mostly takes a sequence one row at a time.
      const auto rows = [&] {
        const std::int64_t likely = likely_rows();
        return likely == Shape::dynamic && lowering->options.is_in_loop ? 1 : likely;
      };
      if (const PairedGemmKernel* paired = paired_kernel(kernels_, arithmetic_, layout, rows))
        return {kernels_, arithmetic_, layout, *paired};
    }
    // Packed on each run, the tiles for few columns would lose more than they gain.
    if (!has_constant_weights_ && arithmetic_.is_float() && layout.columns > 4) {
      if (const std::vector tiles = quickly_packed_tiles(kernels_); !tiles.empty())
        return {kernels_, arithmetic_, layout, tiles};
    }
    const std::int64_t rows = lowering != nullptr && widens_weights(kernels_, arithmetic_)
                                  ? likely_rows()
                                  : Shape::dynamic;
    const GemmKernel* const tile =
        thin_tile_suits(arithmetic_, layout) ? thin_tile(kernels_, arithmetic_.x(), rows) : nullptr;
    return {kernels_, arithmetic_.allowing_bf16(allows_bf16_), layout, tile,
            suits_sifting(kernels_, arithmetic_, layout, rows)};
  }
  [[nodiscard]] bool has_constant_weights() const { return has_constant_weights_; }

  /// The weights, if they were packed when compiling.
  [[nodiscard]] std::optional<Packed> compiled_weights(PlanBuilder& builder) const {
    if (!scheme_) return std::nullopt;
    return Packed{scheme_, packed_, builder.fixed(packed_.get())};
  }

  /// For constant weights. After this the operator no longer reads them.
  void pack_now(Scheme scheme, Lowering& lowering) {
    scheme_ = std::make_shared<const Scheme>(std::move(scheme));
    const auto pack = [&graph = lowering.graph, &node = node_, scheme = scheme_](std::byte* packed,
                                                                                 Staging& staging) {
      const Value& constant = graph.values[node.input(1)];
      const void* const bias = graph.operand(node.input(2)).data;
      if constexpr (std::is_same_v<Scheme, Matrices>) {
        if (scheme->gemm.can_pack_in_parts(constant))
          return scheme->gemm.pack_in_parts(constant, bias, staging, packed);
      }
      const SharedBytes weights = constant.elements(staging);
      scheme->pack(weights.get(), bias, packed);
      release_mapped_pages(weights, graph.operand(node.input(1)).bytes());
    };
    packed_ = lowering.weights.fill(scheme_->packed_bytes(), pack);
    inputs.resize(1);
  }

  /// `make_scheme(operands)` is only called if the weights were not packed when compiling.
  template <class MakeScheme>
  Packed plan_weights(PlanBuilder& builder, const MakeScheme& make_scheme) const {
    if (std::optional<Packed> compiled = compiled_weights(builder)) return *compiled;
    const auto scheme =
        std::make_shared<const Scheme>(make_scheme(builder.shapes().operands(node_)));
    if (has_constant_weights_) {
      Buffer buffer(scheme->packed_bytes());
      scheme->pack(builder.shapes()[node_.input(1)].data, builder.shapes()[node_.input(2)].data,
                   buffer.data());
      const SharedBytes owner = share(std::move(buffer));
      return {scheme, owner, builder.fixed(owner.get())};
    }
    const Slot packed = builder.scratch(scheme->packed_bytes());
    const Slot weights = builder.read(node_.input(1));
    const Slot bias = builder.read(node_.input(2));
    builder.add_step({"pack_weights"}, [=](const StepContext& context) {
      scheme->pack(context.at(weights), context.at(bias), context.at(packed));
    });
    return {scheme, nullptr, packed};
  }

  [[nodiscard]] host::StepCost cost(const PlanBuilder& builder, std::string_view kernel) const {
    return {kernel, builder.shapes().multiply_adds(node_),
            scheme_ ? builder.shapes()[node_.inputs[1]].bytes() : 0};
  }

 private:
  const Node& node_;
  const Op& op_;
  KernelCatalog kernels_;
  SumArithmetic arithmetic_;
  bool has_constant_weights_;
  bool allows_bf16_;
  std::shared_ptr<const Scheme> scheme_;
  SharedBytes packed_;
};

}  // namespace ranvier::cpu
