#pragma once

// The loops of a pass of Winograd's filtering, for floats and integers alike. A `Transform` has:
//
//     using Vector;  inputs;  outputs;
//     static void apply(const Vector (&from)[inputs], Vector (&to)[outputs]);

namespace ranvier::cpu::RANVIER_SET {

/// Some elements of one row.
struct PassBlock {
  std::ptrdiff_t from;  ///< The row's offset from the pass's pointers, in bytes.
  std::ptrdiff_t to;
  std::size_t column;
  std::size_t count;
};

template <class Transform>
struct PassStep {
  using Vector = typename Transform::Vector;
  static constexpr std::size_t element_bytes = sizeof(ElementOf<Vector>);
  static constexpr std::size_t columns = vector_bytes / element_bytes;

  RANVIER_INLINE static void compute(const WinogradPass& pass, PassBlock block,
                                     Vector (&outputs)[Transform::outputs]) {
    Vector inputs[Transform::inputs];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < Transform::inputs; ++index) {
      inputs[index] = load_first<Vector>(
          pass.from[index] + block.from + block.column * element_bytes, block.count);
    }
    Transform::apply(inputs, outputs);
  }

  RANVIER_INLINE static void write(const WinogradPass& pass, PassBlock block,
                                   const Vector (&outputs)[Transform::outputs]) {
    RANVIER_UNROLL
    for (std::size_t index = 0; index < Transform::outputs; ++index) {
      store_first(pass.to[index] + block.to + block.column * element_bytes, outputs[index],
                  block.count);
    }
  }

  RANVIER_INLINE void operator()(const WinogradPass& pass, PassBlock block) const {
    Vector outputs[Transform::outputs];
    compute(pass, block, outputs);
    write(pass, block, outputs);
  }
};

/// The arguments are copies, which no store can change.
template <bool has_loop_for_whole_blocks = true, class Step>
RANVIER_INLINE void for_each_block(const WinogradPass pass, const Step step) {
  for (std::int64_t row = 0; row < pass.rows; ++row) {
    const std::ptrdiff_t from = row * pass.from_step;
    const std::ptrdiff_t to = row * pass.to_step;
    std::size_t column = 0;
    for (; has_loop_for_whole_blocks && column + Step::columns <= pass.width;
         column += Step::columns) {
      step(pass, {from, to, column, Step::columns});
    }
    for (; column < pass.width; column += Step::columns) {
      step(pass, {from, to, column, std::min(pass.width - column, Step::columns)});
      if (has_loop_for_whole_blocks) break;
    }
  }
}

template <class Transform>
void transform(const WinogradPass& pass) {
  for_each_block(pass, PassStep<Transform>{});
}

}  // namespace ranvier::cpu::RANVIER_SET
