#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backends/cpu/lowering.h"
#include "backends/cpu/stacked_product.h"
#include "ops/recurrent.h"

namespace ranvier::cpu {

/// A layer, made for the types and shapes of its parameters, which it packs into one block.
class PackedLayer : public std::enable_shared_from_this<PackedLayer> {
 public:
  virtual ~PackedLayer() = default;

  [[nodiscard]] std::size_t packed_bytes() const { return packed_bytes_; }
  /// Of the node's `inputs`, the parameters have their data. It allocates nothing.
  virtual void pack(Operands inputs, std::byte* packed) const = 0;
  /// Adds the steps, which hold on to the layer.
  virtual void plan(PlanBuilder& builder, const Node& node, Slot packed) const = 0;
  /// Whether it gains little from being shared among `threads`.
  [[nodiscard]] virtual bool suits_one_thread(int /*threads*/) const { return false; }

 protected:
  /// A product, and where its weights are in the block.
  struct Part {
    StackedProduct product;
    std::size_t offset;

    template <class Weights>
    void pack(std::size_t index, const Weights& weights, const void* bias, std::byte* block) const {
      product.pack(index, weights, bias, block + offset);
    }
  };

  /// Adds bytes to the block, and returns their offset.
  std::size_t reserve(std::size_t bytes);
  Part add_part(StackedProduct product);

 private:
  std::size_t packed_bytes_ = 0;
};

struct LayerRecipe {
  const Node& node;
  const Graph& graph;
  KernelCatalog kernels;
  Rounding rounding;
  /// What the node will probably meet, or `Shape::dynamic`. A layer is right for any other too.
  std::int64_t likely_batch = Shape::dynamic;
  std::int64_t likely_rows = Shape::dynamic;  ///< Of x: the batch times the steps.
};

/// Checks the parameters' shapes, which `inputs` has. No parameter is empty.
using MakeLayer = std::shared_ptr<const PackedLayer> (*)(const LayerRecipe& recipe,
                                                         Operands inputs);

/// The parameters are the node's inputs other than the first, which is x, and `item_inputs`, whose
/// first axis is the batch. They are packed now if all are constants, and otherwise on each run.
Lowered lower_layer(const Node& node, Lowering& lowering, ops::Traversal traversal,
                    std::initializer_list<std::size_t> item_inputs, MakeLayer make);

/// Walks a sequence. One product gives the input sums of all steps. Each step then multiplies h by
/// the recurrent weights, has the cell update each item, and projects the result if there is a
/// projection.
class Recurrence : public PackedLayer {
 public:
  void plan(PlanBuilder& builder, const Node& node, Slot packed) const final;
  [[nodiscard]] bool suits_one_thread(int threads) const final;

 protected:
  /// The node's values. Only x and `final_h` must exist.
  struct Ports {
    ValueId x, h, c, lengths;
    ValueId y, final_h, final_c;
  };

  /// One item's rows, of 32-bit elements.
  struct Item {
    const std::byte* packed;
    const std::byte* input_sums;
    std::byte* sums;
    std::byte* cell;
  };

  Recurrence(std::string_view kernel, ops::Traversal traversal, const Ports& ports,
             StackedProduct input, StackedProduct recurrent);

  /// Writes the item's hidden value, as elements of h's size, with room for a whole stride.
  virtual void update(const Item& item, std::byte* hidden) const = 0;
  /// Turns one row of the projection's results into h, and returns where that is.
  virtual const std::byte* finish_projection(std::byte* results) const { return results; }

  Part input_part;
  Part recurrent_part;
  std::optional<Part> projection_part;

 private:
  class Walk;

  std::string kernels_;
  ops::Traversal traversal_;
  Ports ports_;
};

}  // namespace ranvier::cpu
