#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows convolution_rows() { return {}; }

}  // namespace ranvier::nnapi
