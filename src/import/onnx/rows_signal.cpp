#include <bit>
#include <numbers>
#include <random>

#include "import/onnx/operator_table.h"
#include "import/onnx/term.h"
#include "ops/algebra.h"
#include "ops/fourier.h"
#include "ops/generate.h"
#include "ops/softmax.h"

namespace ranvier::onnx {
namespace {

void lower_range(Lowering& op) {
  const DataType type = op.dtype(op.input(0));
  const auto bound = [&](std::size_t index) {
    return Term::input(op, index).cast(type == DataType::int16 ? DataType::int32 : type);
  };
  bound(0).apply(ops::Arange{}, {bound(1), bound(2)}).cast(type).output();
}

void lower_dft(Lowering& op) {
  const Term axis = op.has_input(2)
                        ? Term::input(op, 2)
                        : Term::list(op, {op.integer("axis", op.opset() < 20 ? 1 : -2)});
  Term::input(op, 0)
      .apply(ops::Fourier{op.flag("inverse"), op.flag("onesided")}, {axis, Term::optional(op, 1)})
      .output();
}

void lower_stft(Lowering& op) {
  Term x = Term::input(op, 0);
  if (x.rank() == 2) x = x.unsqueeze({2});
  const auto number = [&](std::size_t index) {
    return Term::input(op, index).cast(DataType::int64);
  };
  const Term window = Term::optional(op, 2);
  const Term length = op.has_input(3)    ? number(3)
                      : window.present() ? window.extent(0)
                                         : x.extent(1);
  const Term starts = length.number(0).apply(ops::Arange{}, {x.extent(1) - length + 1, number(1)});
  Term frames = x.gather(starts.unsqueeze({1}) + length.count_up(), 1);
  if (window.present()) frames = frames * window.unsqueeze({1});
  frames.apply(ops::Fourier{.one_sided = op.flag("onesided", true)}, {Term::list(op, {2})})
      .output();
}

DataType generated_type(const Lowering& op) {
  return element_type(op.integer("output_datatype", 1));
}

// a0 - a1 cos(t) + a2 cos(2 t) over one turn.
void lower_cosine_window(Lowering& op, double a0, double a1, double a2) {
  const Term size = Term::input(op, 0);
  const Term period = size.cast(DataType::float64) - (op.flag("periodic", true) ? 0 : 1);
  const Term angle = size.count_up().cast(DataType::float64) * (2 * std::numbers::pi) / period;
  (a0 - angle.map(UnaryFunction::cos) * a1 + (angle * 2).map(UnaryFunction::cos) * a2)
      .cast(generated_type(op))
      .output();
}

void lower_hamming_window(Lowering& op) {
  if (op.opset() < 29) return lower_cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
  lower_cosine_window(op, op.real("alpha", 0.54F), op.real("beta", 0.46F), 0);
}

// Triangles whose corners are evenly spaced in pitch, each rounded down to a frequency bin.
void lower_mel_matrix(Lowering& op) {
  const auto real = [&](std::size_t index) {
    return Term::input(op, index).cast(DataType::float64);
  };
  const Term low = (real(3) / 700).map(UnaryFunction::log1p);
  const Term high = (real(4) / 700).map(UnaryFunction::log1p);
  const Term points = real(0) + 2;
  const Term pitches = points.count_up().cast(DataType::float64) * ((high - low) / points) + low;
  const Term corners = ((real(1) + 1) * (pitches.map(UnaryFunction::expm1) * 700))
                           .with(BinaryFunction::floor_div, real(2));
  const Term bin = (Term::input(op, 1) / 2 + 1).count_up().cast(DataType::float64).unsqueeze({1});
  const Term centre = corners.slice(0, 1, -1);
  const Term reach = (bin < centre).choose(corners.slice(0, 0, -2), corners.slice(0, 2)) - centre;
  const Term distance =
      (bin - centre).map(UnaryFunction::abs) / reach.map(UnaryFunction::abs).max(1);
  (1 - distance).max(0).cast(generated_type(op)).output();
}

Term noise(Lowering& op, ops::Noise::Distribution distribution, Term extents) {
  const std::uint64_t seed =
      op.has("seed") ? std::bit_cast<std::uint32_t>(op.real("seed")) : std::random_device{}();
  return extents.apply(ops::Noise{distribution, std::make_shared<std::atomic<std::uint64_t>>(seed)},
                       {}, DataType::float32);
}

DataType random_type(const Lowering& op, DataType fallback) {
  return op.has("dtype") ? element_type(op.integer("dtype")) : fallback;
}

// The "Like" forms take their shape and their default type from an input.
template <ops::Noise::Distribution distribution>
void lower_random(Lowering& op) {
  const Term like = Term::optional(op, 0);
  const Term values =
      noise(op, distribution, like.present() ? like.shape() : Term::list(op, op.integers("shape")));
  const bool is_normal = distribution == ops::Noise::Distribution::normal;
  const float offset = op.real(is_normal ? "mean" : "low", 0);
  const float scale = is_normal ? op.real("scale", 1) : op.real("high", 1) - offset;
  (values * scale + offset)
      .cast(random_type(op, like.present() ? like.dtype() : DataType::float32))
      .output();
}

void lower_bernoulli(Lowering& op) {
  const Term chance = Term::input(op, 0);
  (noise(op, ops::Noise::Distribution::uniform, chance.shape()).cast(chance.dtype()) < chance)
      .cast(random_type(op, chance.dtype()))
      .output();
}

// A sample's class is the number of running totals that a uniform draw has passed.
void lower_multinomial(Lowering& op) {
  const Term logits = Term::input(op, 0).cast(DataType::float32);
  const Term totals =
      logits.apply(ops::Softmax{}).apply(ops::Cumulate{}, {Term::list(op, {1})}).unsqueeze({1});
  const Term draws = noise(op, ops::Noise::Distribution::uniform,
                           Term::list_of(op, {logits.extent(0), op.integer("sample_size", 1), 1}));
  (totals <= draws * totals.slice(2, -1))
      .cast(random_type(op, DataType::int32))
      .fold(Fold::sum, Term::list(op, {2}), false)
      .output();
}

}  // namespace

std::span<const OperatorRow> signal_rows() {
  using enum ops::Noise::Distribution;
  static constexpr OperatorRow rows[] = {
      {"Bernoulli", lower_bernoulli},
      {"BlackmanWindow", [](Lowering& op) { lower_cosine_window(op, 0.42, 0.5, 0.08); }},
      {"DFT", lower_dft},
      {"HammingWindow", lower_hamming_window},
      {"HannWindow", [](Lowering& op) { lower_cosine_window(op, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", lower_mel_matrix},
      {"Multinomial", lower_multinomial},
      {"RandomNormal", lower_random<normal>},
      {"RandomNormalLike", lower_random<normal>},
      {"RandomUniform", lower_random<uniform>},
      {"RandomUniformLike", lower_random<uniform>},
      {"Range", lower_range},
      {"STFT", lower_stft},
  };
  return rows;
}

}  // namespace ranvier::onnx
