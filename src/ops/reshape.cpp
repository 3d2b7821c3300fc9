#include "ops/reshape.h"

#include <algorithm>
#include <optional>

#include "base/buffer.h"
#include "base/error.h"
#include "ops/move.h"

namespace ranvier::ops {
namespace {

void copy_whole(Operands inputs, Results outputs) {
  copy_bytes(outputs[0].data, inputs[0].data, outputs[0].bytes());
}

std::int64_t product_without_zeros(Shape shape) {
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = std::max<std::int64_t>(shape[axis], 1);
  }
  return shape.elements();
}

}  // namespace

void Reshape::check(const Signature& signature) const { check_mover(signature, 1); }

Shape Reshape::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::vector<std::int64_t> wanted = inputs[1].integers();
  Shape output(wanted);
  std::optional<std::size_t> open;
  for (std::size_t axis = 0; axis < output.rank(); ++axis) {
    if (output[axis] == 0 && zero_keeps_extent) {
      require(axis < x.rank(), "input {} has no axis {} whose extent could be kept", x, axis);
      output[axis] = x[axis];
    } else if (output[axis] < 0) {
      require(output[axis] == -1 && !open,
              "the new shape [{}] may have one -1 and no other negative extent",
              joined(wanted, ","));
      open = axis;
      output[axis] = 1;
    }
  }
  if (open) {
    // When both sides are empty, the other extents still say what was meant.
    output[*open] = output.elements() > 0
                        ? x.elements() / output.elements()
                        : product_without_zeros(x) / product_without_zeros(output);
  }
  require(output.elements() == x.elements(), "the {} elements of input {} do not fit shape [{}]",
          x.elements(), x, joined(wanted, ","));
  return output;
}

void Reshape::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  copy_whole(inputs, outputs);
}

void Squeeze::check(const Signature& signature) const { check_mover(signature, 0, 1); }

Shape Squeeze::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const Operand& axes = optional_operand(inputs, 1);
  const bool every = !axes.present() || axes.shape.elements() == 0;
  const std::vector<bool> named =
      every ? std::vector<bool>(x.rank()) : named_axes(axes.integers(), x.rank());
  Shape output;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    require(!named[axis] || x[axis] == 1, "axis {} of input {} must have extent 1 to be removed",
            axis, x);
    if (x[axis] != 1 || !(every || named[axis])) output.push_back(x[axis]);
  }
  return output;
}

void Squeeze::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  copy_whole(inputs, outputs);
}

void ExpandDims::check(const Signature& signature) const { check_mover(signature, 1); }

Shape ExpandDims::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::vector<std::int64_t> axes = inputs[1].integers();
  const std::vector<bool> is_new = named_axes(axes, x.rank() + axes.size());
  require(std::count(is_new.begin(), is_new.end(), true) == std::ssize(axes),
          "axes [{}] name an axis twice", joined(axes, ","));
  Shape output;
  const std::int64_t* old = x.begin();
  for (const bool inserted : is_new) output.push_back(inserted ? 1 : *old++);
  return output;
}

void ExpandDims::evaluate(Operands inputs, Results outputs,
                          const Evaluation& /*evaluation*/) const {
  copy_whole(inputs, outputs);
}

}  // namespace ranvier::ops
