#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "import/nnapi/description.h"

namespace ranvier::nnapi {

class Lowering;

/// One NNAPI operation.
///
/// `forms` says which operands `addOperation` accepts, as "TYPES: INPUTS -> OUTPUTS", with "|"
/// between alternatives. For example:
///
///     "F Q I32: T@1-4 T@1-4 i -> T"
///     "F: T@1-4 I32 f -> T | Q: T@1-4 I32 i -> T"
///     "F Q: T@4 i i {b {b {b}}} -> T | F Q: T@4 f f {b {b {b}}} -> T"
///
/// TYPES are the tensor types that `T` may stand for, the same one throughout. Without a `T`, the
/// "TYPES:" part may be left out. An operand is one of
///
///     F32 F16 I32 B8 U8 I8 S8 PC S16 U16   a tensor; U8, I8 and U16 are the asymmetric types
///     F  Q  ANY                            F32 or F16; U8 or I8; every tensor type
///     T  BIAS  BOX                         BIAS and BOX are T if T is a float, else I32 and U16
///     i  b  f32  f16  f                    a scalar; f is f16 if T is F16, else f32
///     MODEL  VALUE                         a referenced model; any tensor or scalar
///
/// or several of them joined by "/", followed, in this order, by any of
///
///     @4  @2-4     its rank, where that is declared
///     ?            it may have no value, and its rank is then free
///     *4           so many times
///     +            once or more; one operand of a list at most
///
/// Braces enclose trailing operands, inputs or outputs, that may be left off together.
struct OperationRow {
  std::string_view name;  ///< Without the API's prefix, such as "CONV_2D".
  std::string_view forms;
  void (*lower)(Lowering& op);
  /// What else `addOperation` checks, once a form fits. It throws, as `require` does.
  void (*check)(const Declarations& operands) = nullptr;
};

using OperationRows = std::span<const OperationRow>;

// Each family has a file of its own, rows_FAMILY.cpp.
OperationRows convolution_rows();
OperationRows control_flow_rows();
OperationRows elementwise_rows();
OperationRows reduction_rows();  ///< Pools and normalisations too.
OperationRows movement_rows();
OperationRows image_rows();  ///< Resizing, transposed convolution, and block rearrangements.
OperationRows recurrent_rows();
OperationRows detection_rows();
OperationRows hashing_rows();  ///< Sampling too.

inline constexpr std::int32_t operation_count = 106;

/// For a code below `operation_count`, or the OEM operation's.
std::string_view operation_name(std::int32_t code);
/// Null for the OEM operation, and for an unknown code.
const OperationRow* find_row(std::int32_t code);

/// Throws unless the code is known and the operands, which must exist, fit it.
void check_operation(const Declarations& operands);
/// Whether input `index` of an operation that passed the check may be without a value.
bool is_optional_input(const Declarations& operands, std::size_t index);

}  // namespace ranvier::nnapi
