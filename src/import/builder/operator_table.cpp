// The operators as the public API offers them. Each row names every member of the operator's home,
// and those members' names and enumerators are the public ones: renaming one breaks callers.

#include "import/builder/operator_table.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "graph/control_flow.h"
#include "ops/algebra.h"
#include "ops/arg_pool.h"
#include "ops/binary.h"
#include "ops/block_weights.h"
#include "ops/blocks.h"
#include "ops/byte_map.h"
#include "ops/compare.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/detection.h"
#include "ops/dynamic.h"
#include "ops/fill.h"
#include "ops/fourier.h"
#include "ops/gather.h"
#include "ops/generate.h"
#include "ops/hashing.h"
#include "ops/linear_attention.h"
#include "ops/lstm.h"
#include "ops/matmul.h"
#include "ops/normalization.h"
#include "ops/pad.h"
#include "ops/pick_boxes.h"
#include "ops/pool.h"
#include "ops/quantized_lstm.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/regions.h"
#include "ops/resample.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/rnn.h"
#include "ops/search.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/split.h"
#include "ops/top_k.h"
#include "ops/transpose.h"
#include "ops/transposed_conv.h"
#include "ops/unary.h"
#include "ops/update_slice.h"

namespace ranvier::builder {
namespace {

using namespace ops;
using GateFunctions = decltype(Recurrence::functions);

template <class Member>
void read(AttributeReader& attributes, const std::string& name, Member& member) {
  attributes.read(name, member);
}
void read(AttributeReader& attributes, const std::string& name, Traversal& member);
void read(AttributeReader& attributes, const std::string& name, RoiPool::Axis& member);
void read(AttributeReader& attributes, const std::string& name, Unary& member);
void read(AttributeReader& attributes, const std::string& name, GateFunctions& member);

template <auto... members, class Owner>
void read_members([[maybe_unused]] AttributeReader& attributes,
                  [[maybe_unused]] const std::string& prefix, [[maybe_unused]] Owner& owner) {
  static_assert(HasMembers<Owner, sizeof...(members) + std::is_base_of_v<ControlFlow, Owner>>,
                "list every attribute of the operator in its row of this file");
  (read(attributes, prefix + std::string(name_of<members>()), owner.*members), ...);
}

void read(AttributeReader& attributes, const std::string& /*name*/, Traversal& member) {
  read_members<&Traversal::time_major, &Traversal::reverse>(attributes, "", member);
}

void read(AttributeReader& attributes, const std::string& name, RoiPool::Axis& member) {
  using Axis = RoiPool::Axis;
  read_members<&Axis::bins, &Axis::stride, &Axis::samples>(attributes, name + ".", member);
}

void read(AttributeReader& attributes, const std::string& name, Unary& member) {
  read_members<&Unary::function, &Unary::alpha, &Unary::bounds>(attributes, name + ".", member);
}

// By the letters that the operator's definition gives them.
void read(AttributeReader& attributes, const std::string& /*name*/, GateFunctions& member) {
  using F = Recurrence::Function;
  for (std::size_t index = 0; index < member.size(); ++index) {
    read_members<&F::core, &F::inner, &F::shift, &F::outer, &F::threshold, &F::is_softsign>(
        attributes, {"fgk"[index], '.'}, member[index]);
  }
}

Operator make_einsum(AttributeReader& attributes) {
  static_assert(HasMembers<Einsum, 2>, "the equation gives both");
  std::string equation;
  attributes.read("equation", equation);
  return equation.empty() ? Einsum{} : Einsum::parse(equation);
}

template <class Op, auto... members>
constexpr OperatorRow row() {
  return {Op::name, [](AttributeReader& attributes) -> Operator {
            Op op{};
            read_members<members...>(attributes, "", op);
            return op;
          }};
}

constexpr std::array rows{
    row<AdjustBoxes>(),
    row<Arange>(),
    row<ArgPool, &ArgPool::window, &ArgPool::taps, &ArgPool::within>(),
    row<ArgReduce, &ArgReduce::function, &ArgReduce::keep_axis>(),
    row<BatchNorm, &BatchNorm::axis, &BatchNorm::epsilon>(),
    row<BatchToSpace>(),
    row<Binary, &Binary::function, &Binary::activation>(),
    row<BitCast>(),
    row<BlockMatMul, &BlockMatMul::columns, &BlockMatMul::depth, &BlockMatMul::block,
        &BlockMatMul::bits, &BlockMatMul::rounds_input>(),
    row<Broadcast>(),
    row<ByteMap>(),
    row<Cast, &Cast::saturates>(),
    row<ChannelShuffle, &ChannelShuffle::groups, &ChannelShuffle::axis>(),
    row<Compare, &Compare::function, &Compare::coarse_if_exact>(),
    row<Concat, &Concat::axis>(),
    row<Conv, &Conv::window, &Conv::layout, &Conv::activation, &Conv::groups>(),
    row<Convert>(),
    row<Cumulate, &Cumulate::function, &Cumulate::exclusive, &Cumulate::reverse>(),
    row<DecodeDetections, &DecodeDetections::y_scale, &DecodeDetections::x_scale,
        &DecodeDetections::height_scale, &DecodeDetections::width_scale,
        &DecodeDetections::by_class, &DecodeDetections::limit, &DecodeDetections::classes_per_box,
        &DecodeDetections::limit_per_class, &DecodeDetections::min_score,
        &DecodeDetections::max_overlap, &DecodeDetections::first_label>(),
    row<DepthToSpace, &DepthToSpace::block, &DepthToSpace::channels_outermost>(),
    row<Determinant>(),
    row<DynamicConv, &DynamicConv::window, &DynamicConv::layout, &DynamicConv::activation,
        &DynamicConv::groups>(),
    row<DynamicMatMul, &DynamicMatMul::transpose_b, &DynamicMatMul::flatten_a,
        &DynamicMatMul::activation>(),
    row<DynamicQuantize, &DynamicQuantize::per_item>(),
    OperatorRow{Einsum::name, make_einsum},
    row<ExpandDims>(),
    row<Fill>(),
    row<Fourier, &Fourier::inverse, &Fourier::one_sided>(),
    row<Gather, &Gather::axis, &Gather::batch_axes, &Gather::negatives>(),
    row<GatherElements, &GatherElements::axis>(),
    row<GatherNd, &GatherNd::batch_axes, &GatherNd::negatives>(),
    row<GridSample, &GridSample::interpolation, &GridSample::outside, &GridSample::units>(),
    row<HeatmapPeaks, &HeatmapPeaks::flatness>(),
    row<If, &If::then_branch, &If::else_branch>(),
    row<JoinedLstm>(),
    row<L2Norm, &L2Norm::axis, &L2Norm::epsilon>(),
    row<LinearAttention>(),
    row<LocalResponseNorm, &LocalResponseNorm::axis, &LocalResponseNorm::radius,
        &LocalResponseNorm::bias, &LocalResponseNorm::alpha, &LocalResponseNorm::beta>(),
    row<LshProjection, &LshProjection::output>(),
    row<Lstm, &Lstm::traversal, &Lstm::function, &Lstm::cell_clip, &Lstm::projection_clip>(),
    row<MatMul, &MatMul::transpose_a, &MatMul::transpose_b, &MatMul::flatten_a,
        &MatMul::activation>(),
    row<MomentNorm, &MomentNorm::first_axis, &MomentNorm::last_axis, &MomentNorm::epsilon,
        &MomentNorm::group>(),
    row<Multinomial, &Multinomial::samples>(),
    row<Noise, &Noise::distribution, &Noise::stream>(),
    row<NonZero>(),
    row<Pad, &Pad::mode>(),
    row<PickBoxes>(),
    row<Pool, &Pool::function, &Pool::window, &Pool::taps, &Pool::activation, &Pool::counts_padding,
        &Pool::rescales>(),
    row<Positions, &Positions::axis>(),
    row<ProposeBoxes, &ProposeBoxes::row_stride, &ProposeBoxes::column_stride,
        &ProposeBoxes::limit_before, &ProposeBoxes::limit_after, &ProposeBoxes::max_overlap,
        &ProposeBoxes::min_side>(),
    row<QuantizedLstm, &QuantizedLstm::traversal, &QuantizedLstm::cell_clip,
        &QuantizedLstm::projection_clip, &QuantizedLstm::sum_scales, &QuantizedLstm::hidden_scale,
        &QuantizedLstm::hidden_zero_point>(),
    row<RankOf>(),
    row<Recurrence, &Recurrence::cell, &Recurrence::traversal, &Recurrence::functions,
        &Recurrence::clip>(),
    row<Reduce, &Reduce::function, &Reduce::keep_axes>(),
    row<Resample, &Resample::interpolation, &Resample::mapping, &Resample::nearest, &Resample::fit,
        &Resample::axes, &Resample::cubic_a, &Resample::antialias, &Resample::excludes_outside,
        &Resample::outside>(),
    row<Reshape, &Reshape::zero_keeps_extent>(),
    row<Resize, &Resize::method, &Resize::align_corners, &Resize::half_pixel_centers,
        &Resize::int8_as_uint8>(),
    row<Reverse>(),
    row<Rnn, &Rnn::traversal, &Rnn::function>(),
    row<RoiAlign, &RoiAlign::rows, &RoiAlign::columns, &RoiAlign::samples, &RoiAlign::scale,
        &RoiAlign::half_pixel, &RoiAlign::takes_max>(),
    row<RoiPool, &RoiPool::kind, &RoiPool::rows, &RoiPool::columns>(),
    row<ScatterElements, &ScatterElements::axis, &ScatterElements::combine>(),
    row<ScatterNd, &ScatterNd::combine, &ScatterNd::negatives>(),
    row<Select>(),
    row<SelectBoxes, &SelectBoxes::centred, &SelectBoxes::pads>(),
    row<ShapeOf>(),
    row<Slice, &Slice::end, &Slice::begin_mask, &Slice::end_mask, &Slice::shrink_mask,
        &Slice::ellipsis_mask, &Slice::new_axis_mask>(),
    row<Softmax, &Softmax::axis, &Softmax::beta, &Softmax::log, &Softmax::rescales>(),
    row<SpaceToBatch>(),
    row<SpaceToDepth, &SpaceToDepth::block>(),
    row<Split, &Split::count>(),
    row<Squeeze>(),
    row<Stack, &Stack::axis>(),
    row<SuppressBoxes, &SuppressBoxes::decay, &SuppressBoxes::min_score,
        &SuppressBoxes::min_kept_score, &SuppressBoxes::max_overlap, &SuppressBoxes::sigma,
        &SuppressBoxes::limit>(),
    row<Svdf, &Svdf::rank, &Svdf::function>(),
    row<TableLookup>(),
    row<Tile>(),
    row<TopK, &TopK::axis, &TopK::smallest, &TopK::later_wins_ties>(),
    row<Transpose>(),
    row<TransposedConv, &TransposedConv::window, &TransposedConv::activation,
        &TransposedConv::output_padding, &TransposedConv::groups>(),
    row<Unary, &Unary::function, &Unary::alpha, &Unary::bounds>(),
    row<Unique, &Unique::axis, &Unique::sorted>(),
    row<UnpackWeights, &UnpackWeights::rows, &UnpackWeights::depth, &UnpackWeights::block,
        &UnpackWeights::bits>(),
    row<Unpool, &Unpool::taps, &Unpool::strides>(),
    row<Unstack, &Unstack::axis, &Unstack::count>(),
    row<UpdateSlice>(),
    row<While, &While::condition, &While::body, &While::stacked>(),
};
static_assert(std::ranges::is_sorted(rows, {}, &OperatorRow::name));

}  // namespace

std::span<const OperatorRow> operator_rows() { return rows; }

const OperatorRow& find_operator(std::string_view name) {
  const auto* found = std::ranges::find(rows, name, &OperatorRow::name);
  if (found != rows.end()) return *found;
  std::vector<std::string_view> names(rows.size());
  std::ranges::transform(rows, names.begin(), &OperatorRow::name);
  fail(ErrorKind::unsupported, "there is no such operator; the names are {}", join(names));
}

}  // namespace ranvier::builder
